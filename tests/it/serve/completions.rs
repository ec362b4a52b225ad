use crate::support::Sandbox;

#[test]
fn completions_and_the_manual_know_every_commands_flags() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish"] {
        sandbox.run(&format!("completions {shell}")).ok().says("node-config").says("anonymous-read");
    }
    sandbox
        .run("completions man")
        .ok()
        .says(".TH stowage 1")
        .says(".SH \"STOWAGE CERT SHOW\"")
        .says("min\\-days");
}
