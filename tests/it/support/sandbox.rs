//! A temporary folder in which the binary runs, with none of the machine's settings.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use serde_json::Value;

use super::bucket::{Bucket, KEY_ID};

pub struct Sandbox(tempfile::TempDir, OnceLock<Bucket>);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap(), OnceLock::new())
    }

    /// Once it has been asked for, commands reach it as `s3://bucket`.
    pub fn bucket(&self) -> &Bucket {
        self.1.get_or_init(Bucket::start)
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    /// Writes a file, making its folders.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    pub fn read(&self, relative: &str) -> String {
        std::fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Writes `requirements/app.yml`: one component `app` with these `entries` under `key`.
    pub fn list(&self, key: &str, entries: &[&str]) -> &Self {
        let entries: String = entries.iter().map(|entry| format!("      - {entry}\n")).collect();
        self.write("requirements/app.yml", format!("components:\n  app:\n    {key}:\n{entries}"))
    }

    /// The binary with these arguments, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stowage"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path()).stdin(Stdio::null());
        command.env_clear().env("HOME", self.0.path());
        if let Some(bucket) = self.1.get() {
            command.env("AWS_ENDPOINT_URL", bucket.upstream.url(""));
            command.env("AWS_ACCESS_KEY_ID", KEY_ID).env("AWS_SECRET_ACCESS_KEY", "test-secret");
        }
        command
    }

    pub fn run(&self, arguments: &str) -> Run {
        Run::of(self.command(arguments))
    }

    /// Runs in a shell after `setup`, which may set limits.
    pub fn run_after(&self, setup: &str, arguments: &str) -> Run {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &format!("{setup}; exec \"$0\" {arguments}"), env!("CARGO_BIN_EXE_stowage")]);
        command.current_dir(self.0.path()).env_clear();
        Run::of(command)
    }

    /// Runs with `input` on stdin.
    pub fn pipe(&self, arguments: &str, input: impl Into<Vec<u8>>) -> Run {
        let mut command = assert_cmd::Command::from_std(self.command(arguments));
        command.write_stdin(input).timeout(Run::LIMIT).output().unwrap().into()
    }

    /// Where the store in `store/` keeps a blob.
    pub fn blob(&self, digest: &str) -> PathBuf {
        self.path(&format!("store/blobs/{}", digest.replace(':', "/")))
    }

    /// The entries of a store's `index.json`, which are all of it but for its state and history.
    pub fn entries(&self, store: &str) -> Value {
        let mut index: Value = serde_json::from_str(&self.read(&format!("{store}/index.json"))).unwrap();
        let mut entries = std::mem::take(index["manifests"].as_array_mut().unwrap());
        entries.retain(|entry| entry["annotations"]["io.stowage.keeps"] != "(state)");
        entries.into()
    }

    /// The digests of the blobs that hold a store's needs and rollback, by those words.
    pub fn state_parts(&self, store: &str) -> BTreeMap<String, String> {
        let index: Value = serde_json::from_str(&self.read(&format!("{store}/index.json"))).unwrap();
        let state: Value =
            serde_json::from_str(index["annotations"]["io.stowage.state"].as_str().unwrap()).unwrap();
        let parts = state["parts"].as_object().into_iter().flatten();
        parts.map(|(name, link)| (name.clone(), link["digest"].as_str().unwrap().to_owned())).collect()
    }

    /// The digest that each name has in `store/index.json`, as any OCI tool reads it.
    pub fn names(&self) -> BTreeMap<String, String> {
        let index: Value = serde_json::from_str(&self.read("store/index.json")).unwrap();
        let named = |entry: &Value| {
            Some((
                entry["annotations"]["org.opencontainers.image.ref.name"].as_str()?.into(),
                entry["digest"].as_str()?.into(),
            ))
        };
        index["manifests"].as_array().unwrap().iter().filter_map(named).collect()
    }
}

/// A command that has ended.
#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Run {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Run {
    /// Turns a hang into a failure.
    const LIMIT: std::time::Duration = std::time::Duration::from_secs(180);

    pub fn of(command: Command) -> Self {
        assert_cmd::Command::from_std(command).timeout(Self::LIMIT).output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Stdout or stderr has `text` in it.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no `{text}` in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "`{text}` in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|cause| panic!("{cause}:\n{}\n{}", self.stdout, self.stderr))
    }
}

/// Waits until `condition` holds, and fails the test after a minute.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !condition() {
        assert!(start.elapsed().as_secs() < 60, "it never happened");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}
