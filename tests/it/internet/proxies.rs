//! Proxies that work, and those that do not.

use super::*;

#[test]
fn a_failing_proxy_is_named_without_its_password() {
    let sandbox = Sandbox::new();
    for (scheme, variable) in [("http", "http_proxy"), ("https", "https_proxy"), ("https", "ALL_PROXY")] {
        sandbox.list("files", &[&format!("{scheme}://127.0.0.1:2/tool")]);
        let variables =
            [("HTTP_PROXY", ""), ("HTTPS_PROXY", ""), (variable, &format!("me:SEKRET@{DEAD_HOST}"))];
        let run = fresh(&sandbox, "--retries 0 -vv", &variables).exits(1).never_says("SEKRET");
        run.says("proxy unreachable").says(&format!("the proxy http://{DEAD_HOST} ({variable})"));
    }
    let run = fresh(&sandbox, "--retries 0", &[("HTTPS_PROXY", "http://me:SE/KRET@127.0.0.1:1")]);
    run.exits(1).says("HTTPS_PROXY is not used").never_says("KRET");
}

#[test]
fn a_407_says_where_the_password_goes() {
    let proxy = Upstream::start();
    let sandbox = Sandbox::new();
    let url = format!("http://{DEAD_HOST}/tool");
    proxy.put(&url, "tool");
    proxy.spoil("", |request, reply| {
        match request.header("proxy-authorization") == format!("Basic {}", encoded("ann:p@ss")) {
            true => reply,
            false => Reply::new(407, ""),
        }
    });
    let through =
        |login: &str| fresh(&sandbox, "", &[("ALL_PROXY", &format!("http://{login}{}", proxy.host()))]);
    for url in [&url.replace("http", "https"), &url] {
        sandbox.list("files", &[url]);
        through("")
            .exits(1)
            .says("proxy sign-in refused")
            .says("put USER:PASSWORD@ before the host in ALL_PROXY");
        through("ann:wrong@").exits(1).says("check the user and password in ALL_PROXY");
    }
    through("ann:p%40ss@").ok();
}

#[test]
fn a_socks_proxy_resolves_the_name_and_takes_a_password() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    let (proxy, names) = socks(&upstream);
    upstream.put("/tool", "tool");
    sandbox.list("files", &["http://localhost:1/tool"]);
    fresh(&sandbox, "", &[("all_proxy", &format!("socks5h://ann:p%40ss@{proxy}"))]).ok();
    assert_eq!(*names.lock().unwrap(), ["localhost"]);
}

#[test]
fn no_proxy_takes_a_star_and_a_port() {
    let upstream = Upstream::start();
    let sandbox = Sandbox::new();
    sandbox.list("files", &[&upstream.put("/tool", "tool")]);
    for (excluded, code) in [("*", 0), (&format!("a.example, {}", upstream.host()), 0), ("127.0.0.1:2", 1)] {
        fresh(&sandbox, "--retries 0", &[("http_proxy", DEAD_HOST), ("no_proxy", excluded)]).exits(code);
    }
}
