//! The hook for the way that containerd is started. With `--config`, it does not read the file that we mend.

use super::files::{self, refusal};
use super::units::Service;
use crate::jobs::node_config::Setup;
use crate::jobs::node_config::containerd::CONFIG;
use crate::jobs::node_config::hook::Mending;

pub fn register(setup: &mut Setup) {
    setup.hook(|root| {
        let service = Service::read(root, "containerd")?;
        let given = service.flag("containerd", &["config", "c"]);
        let Some(other) =
            given.filter(|given| files::below(root, &given.value) != files::below(root, CONFIG))
        else {
            return Ok(Mending::default());
        };
        let effect = format!("makes containerd read \"{}\" in place of {CONFIG}", other.value);
        let hint = format!("copy that file to {CONFIG}, and give the flag that path; nothing was written");
        Err(refusal(root, &other.file, "--config", &effect).hint(hint))
    });
}
