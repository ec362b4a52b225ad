//! `stowage record`, against a scripted upstream on loopback.

mod cost;
mod guard;
mod images;
mod list;
mod others;
mod secrets;
mod streams;

use crate::support::{Sandbox, Server, Upstream};

const LIST: &str = "requirements/recorded.yml";

struct Rehearsal {
    upstream: Upstream,
    site: Sandbox,
}

impl Rehearsal {
    fn new() -> Self {
        Self { upstream: Upstream::start(), site: Sandbox::new() }
    }

    fn record(&self) -> Server {
        self.site.record(&format!("--allow {} --retries 0", self.upstream.host()))
    }

    /// The upstream's host, as a path spells it.
    fn segment(&self) -> String {
        self.upstream.host().replace(':', "_")
    }

    /// Each entry's line, with `HOST` for the upstream.
    fn entries(&self) -> Vec<String> {
        let text = self.site.read(LIST).replace(&self.upstream.host(), "HOST");
        text.lines().filter_map(|line| line.trim().strip_prefix("- ")).map(Into::into).collect()
    }

    /// Downloads into a new store, checks that, and serves it with the upstream emptied.
    fn travel(&self, flags: &str) -> Server {
        self.site.run(&format!("download --store far {flags}")).ok();
        self.site.run("preflight --store far").ok();
        self.upstream.remove("/");
        self.site.serve("--store far")
    }
}
