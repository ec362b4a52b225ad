//! What goes wrong, drawn from a seed: upstream's answers, and the fate of a process.

use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use fastrand::Rng;

use super::*;

/// Makes `upstream` spoil some of its answers, expire its tokens, and move `tag` between `builds`.
pub fn spoil(upstream: &Upstream, mut rng: Rng, tag: &str, builds: [Reply; 2]) {
    let percent = rng.u32(5..40);
    let challenge = format!(r#"Bearer realm="{}""#, upstream.url("/token"));
    let state = Mutex::new((rng, 0));
    let tag = tag.to_owned();
    upstream.spoil("/", move |request, reply| {
        let (rng, token) = &mut *state.lock().unwrap();
        *token += u32::from(rng.u32(..25) == 0);
        let reply = match request.path.as_str() {
            "/token" => Reply::new(200, format!(r#"{{"token": "t{token}"}}"#)),
            path if path.starts_with("/v2/")
                && request.header("authorization") != format!("Bearer t{token}") =>
            {
                return Reply::error(401, "UNAUTHORIZED", "expired").with("www-authenticate", &challenge);
            }
            path if path == tag => builds[rng.usize(..2)].clone(),
            _ => reply,
        };
        let somewhere = rng.usize(..=reply.body.len());
        match rng.u32(..800 / percent) {
            0 | 1 => reply.paced(Pace::Cut(somewhere)),
            2 if rng.bool() => reply.paced(Pace::Stall(somewhere)),
            2 => reply.paced(Pace::Silent),
            3 => reply.flipped(),
            4 => Reply::new(429, "<html>slow down</html>").with("retry-after", "0"),
            5 => Reply::new([500, 503, 416][rng.usize(..3)], ""),
            6 => Reply { status: 200, ..reply }.paced(Pace::Unsized),
            7 => Reply { body: reply.body.slice(..somewhere), ..reply },
            _ => reply,
        }
    });
}

/// Runs the binary to its end, or kills it, or gives it a full disk or few file descriptors.
/// Whatever its fate, it must not panic or hang.
pub fn endure(sandbox: &Sandbox, arguments: &str, mut rng: Rng) {
    std::thread::sleep(Duration::from_millis(rng.u64(..100)));
    let limit = match rng.u32(..5) {
        0 => {
            let mut child =
                sandbox.command(arguments).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
            let longest = 1 << rng.u32(3..9);
            std::thread::sleep(Duration::from_millis(rng.u64(..longest)));
            child.kill().unwrap();
            Run::from(child.wait_with_output().unwrap()).never_says("panicked");
            return;
        }
        // Writes fail part-way, as on a full disk, which a test could only mount as root.
        1 => format!("trap '' XFSZ; ulimit -f {}", rng.u32(..200)),
        2 => format!("ulimit -n {}", rng.u32(16..48)),
        _ => ":".to_owned(),
    };
    let run = sandbox.run_after(&limit, arguments).never_says("panicked");
    assert!(matches!(run.code, Some(0 | 1)), "{limit}; {arguments}: {run:?}");
}
