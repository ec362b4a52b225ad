//! Databases of advisories that a test writes, and a stand-in for osv-scanner.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::{Sandbox, Upstream};

/// It reads the files that the real program reads. An advisory affects only the `versions` that it lists, each is a
/// group of its own, and a `score` that is a number is its CVSS score.
const STAND_IN: &str = r#"#!/bin/sh
PATH=/usr/bin:/bin
export LC_ALL=C
printf '{"results":[{"packages":['
comma=
grep -o '{"name":[^}]*}' packages.json | while IFS='"' read -r _ _ _ name _ _ _ version _ _ _ ecosystem _; do
  printf '%s{"package":{"name":"%s","version":"%s","ecosystem":"%s"},"groups":[' "$comma" "$name" "$version" "$ecosystem"
  grep -a -o '{"id":".*' "databases/osv-scanner/${ecosystem%%:*}/all.zip" |
    grep "\"name\":\"$name\",\"ecosystem\":\"$ecosystem\"},\"versions\":\[[^]]*\"$version\"" |
    sed -e 's/^{"id":\("[^"]*"\).*"score":\("[0-9.]*"\).*/{"ids":[\1],"max_severity":\2}/' \
      -e 's/^{"id":\("[^"]*"\).*/{"ids":[\1]}/' | paste -s -d , -
  printf ']}'
  comma=,
done
echo ']}]}'
exit 1
"#;

/// The time that many days ago, as an advisory writes it.
pub fn days_ago(days: u64) -> String {
    OffsetDateTime::from(SystemTime::now() - Duration::from_secs(days * 24 * 60 * 60))
        .format(&Rfc3339)
        .unwrap()
}

/// An advisory of today, with no severity, that affects these versions of a package. Go's have no `v`.
pub fn advisory(id: &str, ecosystem: &str, package: &str, versions: &[&str], fixed: Option<&str>) -> Value {
    let mut events = vec![json!({"introduced": "0"})];
    events.extend(fixed.map(|fixed| json!({"fixed": fixed})));
    let affected = json!({
        "package": {"ecosystem": ecosystem, "name": package},
        "versions": versions,
        "ranges": [{"type": "ECOSYSTEM", "events": events}],
    });
    json!({"id": id, "modified": days_ago(0), "summary": format!("A flaw in {package}"), "affected": [affected]})
}

/// The advisory with a CVSS score, such as `9.8`, in the form that the stand-in reads.
pub fn scored(mut advisory: Value, score: &str) -> Value {
    advisory["severity"] = json!([{"type": "CVSS_V3", "score": score}]);
    advisory
}

impl Upstream {
    /// Serves the database of an ecosystem, such as `Debian`, in place of any earlier one.
    pub fn put_advisories(&self, ecosystem: &str, advisories: &[Value]) {
        let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        let options = zip::write::SimpleFileOptions::default().last_modified_time(zip::DateTime::default());
        for (position, advisory) in advisories.iter().enumerate() {
            zip.start_file(format!("{position}.json"), options).unwrap();
            zip.write_all(advisory.to_string().as_bytes()).unwrap();
        }
        self.put(&format!("/osv/{ecosystem}/all.zip"), zip.finish().unwrap().into_inner());
    }

    /// A list that asks for these databases, and has this server as their mirror. Download with `--mirrors-only`.
    pub fn advisories_list(&self, ecosystems: &str) -> String {
        let mirror = self.url("/osv/");
        format!(
            "advisories: [{ecosystems}]\nmirrors:\n  \"https://osv-vulnerabilities.storage.googleapis.com/\": [\"{mirror}\"]\n"
        )
    }
}

impl Sandbox {
    /// Writes the stand-in to `bin/osv-scanner`. A command finds it if `bin` is on its `PATH`.
    pub fn install_osv_scanner(&self) -> &Self {
        self.write("bin/osv-scanner", STAND_IN);
        std::fs::set_permissions(self.path("bin/osv-scanner"), std::fs::Permissions::from_mode(0o755))
            .unwrap();
        self
    }
}
