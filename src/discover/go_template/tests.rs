use serde_json::json;

use super::*;

fn filled(text: &str) -> Result<String> {
    let data =
        json!({"name": "Web_1", "big": 20_260_101, "labels": {"env": "prod"}, "list": ["b", "a", "b"]});
    render(text, &data, &Settings { string_maps: &["labels"], ..Settings::default() })
}

#[test]
fn the_language_and_the_functions_give_what_go_gives() {
    for (text, expected) in [
        (r#"{{ .name | lower | replace "_" "-" | trunc 4 | quote }}"#, r#""web-""#),
        ("{{ .big }} {{ int .big }} {{ .none }}", "2.0260101e+07 20260101 <no value>"),
        (r#"{{ range $i, $x := uniq .list | sortAlpha -}} {{ printf "%d=%s," $i $x }}{{ end }}"#, "0=a,1=b,"),
        (r#"{{ dig "labels" "tier" "none" . }} {{ .none | default "x" }}"#, "none x"),
        (r#"[{{ index .labels "tier" }}] {{ index . "tier" }}"#, "[] <no value>"),
        (r#"{{ mergeOverwrite (deepCopy .labels) (dict "a" 1) | toJson }}"#, r#"{"a":1,"env":"prod"}"#),
        (
            r#"{{ dict "a" (list "1.10" "x: y") "b" "c\nd" | toYaml }}"#,
            "a:\n- \"1.10\"\n- 'x: y'\nb: |-\n  c\n  d",
        ),
        (r#"{{ (fromYaml "a: [on, 010, '1']").a | toJson }}"#, r#"[true,8,"1"]"#),
        (
            r#"{{ regexReplaceAll "^v(\\d+).*" "v12.3" "${1}x" }} {{ semverCompare "^1" "1.4.0" }}"#,
            "12x true",
        ),
        (r#"{{ define "a" }}<{{ . }}>{{ end }}{{ template "a" dir "x/y/../z" }}"#, "<x>"),
    ] {
        assert_eq!(filled(text).unwrap(), expected, "{text}");
    }
}

#[test]
fn what_cannot_be_known_is_an_error() {
    for (text, message) in [
        ("{{ now }}", "`now` is not followed"),
        ("{{ randAlpha 3 }}", "`randAlpha` is not followed"),
        (r#"{{ env "HOME" }}"#, "`env` is not followed"),
        (r#"{{ $_ := set .labels "env" "test" }}{{ .labels.env }}"#, "in place"),
        ("{{ upper .none }}", "must be a string"),
        ("{{ div 1 0 }}", "zero"),
    ] {
        let error = filled(text).unwrap_err();
        assert!(error.message.contains(message), "{text}: {error}");
    }
}

#[test]
fn a_template_that_would_blow_up_meets_a_limit() {
    let call_twice = |level: usize| {
        format!(
            r#"{{{{define "{level}"}}}}{{{{template "{0}"}}}}{{{{template "{0}"}}}}{{{{end}}}}"#,
            level + 1
        )
    };
    let doubling = String::from_iter((0..60).map(call_twice)) + r#"{{define "60"}}{{end}}{{template "0"}}"#;
    for text in [
        &doubling,
        "{{ range 99999999999 }}{{ end }}",
        "{{ until 99999999999 }}",
        r#"{{ repeat 99999999999 "x" }}"#,
        r#"{{ $x := "x" }}{{ range 99 }}{{ $x = print $x $x }}{{ end }}"#,
        "{{ $x := list }}{{ range 99 }}{{ $x = list $x $x }}{{ end }}",
        "{{ $x := list }}{{ range 9999 }}{{ $x = list $x }}{{ end }}",
        r#"{{ $x := repeat 999999 "x" }}{{ range 99 }}{{ $x }}{{ end }}"#,
    ] {
        let error = filled(text).unwrap_err();
        assert!(error.message.contains("limit"), "{text}: {error}");
    }
    assert!(filled(r#"{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}"#).is_err());
    assert!(filled(&format!("{{{{ {}1{} }}}}", "(".repeat(50_000), ")".repeat(50_000))).is_err());
    assert!(filled(&format!("{{{{if 0}}}}{}{{{{end}}}}", "{{else if 0}}".repeat(20_000))).is_err());
}

#[test]
fn settings_give_the_delimiters_the_functions_and_the_rule_for_missing_keys() {
    let settings = Settings {
        delimiters: ("<<", ">>"),
        missing_key: MissingKey::Error,
        functions: &[("count", |arguments| Ok(json!(arguments.len())))],
        data_function: Some("inputs"),
        ..Settings::default()
    };
    let data = json!({"a": "b"});
    assert_eq!(render("{{ x }} << inputs.a >> << count 7 7 >>", &data, &settings).unwrap(), "{{ x }} b 2");
    assert!(render("<< inputs.c >>", &data, &settings).is_err());
}

#[test]
fn under_missingkey_zero_a_map_of_strings_gives_an_empty_string() {
    let settings =
        Settings { string_maps: &["labels"], missing_key: MissingKey::Zero, ..Settings::default() };
    let text = "{{ .labels.a }}[{{ .labels.b }}{{ $.labels.b }}{{ with .labels }}{{ .b }}{{ end }}{{ (.labels).b }}]{{ .b }}";
    assert_eq!(render(text, &json!({"labels": {"a": "1"}}), &settings).unwrap(), "1[]<no value>");
}
