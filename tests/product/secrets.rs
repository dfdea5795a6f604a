//! Tests that secrets are masked in the log text that `report` and `suggest` quote.

use ctrlog::testing::Redaction;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::fixture::create_seeded_config;
use crate::support::{TestDirectory, assert_contains_all};

#[test]
fn secrets_are_masked_in_every_report_and_suggest_output() {
    let secret = "s3cr3tv4lu3";
    let leaks = [
        format!("dial postgres://app:{secret}@db/shop failed"),
        format!("GET https://api.example/v1?page=2&token={secret} failed"),
        format!("header Authorization: Bearer {secret} refused"),
        format!("login refused for Password: {secret}"),
        format!("bad config {{'client_secret': '{secret}'}}"),
        format!("rejected eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0In0.{secret}abcdef"),
        "no such key AKIAS3CR3TV4LU3EXAMP".to_owned(),
    ];
    for leak in leaks {
        let directory = TestDirectory::new();
        let format_line = |second| {
            format!(
                "E0412 09:15:0{second}.000000 1 a.go:1] {leak}\nF0412 09:15:0{second}.000000 1 b.go:1] {leak}\n"
            )
        };
        directory.write("a.log", (0..5).map(format_line).collect::<String>());
        let mut outputs = ["report --html a.html", "report --json", "suggest"]
            .map(|command| directory.run_ctrlog(&format!("{command} a.log")).expect_success())
            .to_vec();
        outputs.push(directory.read("a.html"));
        for output in &outputs {
            assert!(!output.to_lowercase().contains(secret), "{leak} in {output}");
        }
        assert_contains_all(&outputs[1], &["REDACTED"]);
        assert_contains_all(
            &directory.run_ctrlog("report --json --no-redact a.log").expect_success(),
            &[&leak],
        );
    }
}

/// Log text templates, in which `{}` is the placeholder for the secret.
const TEMPLATES: [&str; 42] = [
    "header Authorization: AcmeKey {}",
    "header authorization=SharedKey account:{}",
    "dial postgres://app@server:{}@db/shop",
    r#"env {"name":"SHOP_PASSWORD","valueFrom":null,"type":"plain","value":"{}"}"#,
    r#"body {"tokens":["{}"]}"#,
    r#"size 5" body {"password":"){}"}"#,
    r#"env {"name":"SHOP_PASSWORD","value":"{}"}"#,
    r#"env {"value":"{}","name":"SHOP_PASSWORD"}"#,
    r#"env core.EnvVar{Name:"SHOP_TOKEN", Value:"{}"}"#,
    "env EnvVar{Name:SHOP_PASSWORD,Value:{},ValueFrom:nil,}",
    r"env - name: SHOP_PASSWORD\n  value: {}\n",
    r#"body {"tls.key":"{}"}"#,
    r#"body {".dockerconfigjson":"{}"}"#,
    r#"body {"auths":{"registry.example":{"auth":"{}"}}}"#,
    r#"body {"kind":"Secret","data":{"license":"{}"}}"#,
    r#"body {"credentials":{"blob":["a","{}"]}}"#,
    "headers map[Accept:[*/*] X-Vault-Token:[{}]]",
    r#"headers {"X-Auth-Token":["{}"]}"#,
    r#"headers http.Header{"Authorization":[]string{"Bearer {}"}}"#,
    "header Cookie: theme=dark; session={}",
    r#"args ["--password","{}"]"#,
    "args [--user cart --api-key {}]",
    "dial postgres://cart:ab/{}@db",
    "dial postgres://cart:a%20b@{}@db",
    "dial cart:ab/{}@tcp(db:3306)/shop",
    "login password=ab&{}",
    "login token=a,password: {}",
    "login password=(ab){}",
    "login password = {}",
    "run DB_PASS={}",
    "run SHOP_SECRET_PROD={}",
    "query ALTER ROLE cart WITH PASSWORD 'it''s {}'",
    "query CREATE USER cart IDENTIFIED BY '{}'",
    "post https://hooks.slack.com/services/T0AAA/B0BBB/{}",
    "exec command=PGPASSWORD%3D{}",
    r"get https://blob.example/a?sv=1\u0026sig={}",
    "get https://api.example/a?password=ab%26cd%3D{}",
    "body <password>{}</password>",
    "body {&quot;password&quot;:&quot;a {}&quot;}",
    r#"row "{""password"":""a {}""}""#,
    "call set_header('X-Api-Key', '{}')",
    "cannot refresh token: {}",
];
const SECRET: &str = "zq7wv9xk2m";

fn mask_text(text: &str) -> String {
    String::from_utf8(Redaction::MaskSecrets.redact_text(text.as_bytes()).into_owned()).unwrap()
}

/// Returns the terminal report, the JSON report, the drafted rules and the HTML page.
fn collect_outputs(directory: &TestDirectory, arguments: &str) -> Vec<String> {
    let mut outputs = ["report --html a.html", "report --json", "suggest --top 100"]
        .map(|command| directory.run_ctrlog(&format!("{command} {arguments}")).expect_success())
        .to_vec();
    outputs.push(directory.read("a.html"));
    outputs
}

#[test]
fn masks_each_syntax_in_plain_and_json_text() {
    let texts = TEMPLATES.map(|template| template.replace("{}", SECRET));
    let lines = texts.iter().map(|text| json!({"msg": text, "next": "readable"}).to_string());
    let masked: Vec<_> = texts.iter().cloned().chain(lines).map(|text| mask_text(&text)).collect();
    let leaks: Vec<_> = masked.iter().filter(|text| text.contains(SECRET)).collect();
    assert!(leaks.is_empty(), "{leaks:#?}");
    for line in &masked[texts.len()..] {
        assert_eq!(serde_json::from_str::<Value>(line).expect(line)["next"], "readable", "{line}");
    }
}

#[test]
fn masks_each_syntax_in_every_output() {
    // A report quotes at most ten unexplained statements, so `TEMPLATES` is tested in chunks.
    for templates in TEMPLATES.chunks(5) {
        let directory = TestDirectory::new();
        for (index, template) in templates.iter().enumerate() {
            let text = template.replace("{}", SECRET);
            let record = json!({"level": "error", "caller": format!("b.go:{index}"), "msg": "request failed", "error": text});
            directory.append(
                "a.log",
                format!("E0412 09:15:01.000000 1 a.go:{index}] {text}\n{record}\n"),
            );
        }
        for output in collect_outputs(&directory, "a.log") {
            assert!(!output.contains(SECRET) && output.contains("REDACTED"), "{output}");
        }
        let unmasked = directory.run_ctrlog("report --json --no-redact a.log").expect_success();
        assert_eq!(unmasked.matches(SECRET).count(), templates.len() * 2, "{unmasked}");
    }
}

#[test]
fn masks_labels_and_fields_and_precedes_truncation() {
    let directory = TestDirectory::new();
    let long_password = SECRET.repeat(70);
    for message in [
        format!("successfully acquired lease shop/password={SECRET}"),
        format!("hit k=postgres://cart:{long_password}@db"),
        format!("dial postgres://cart:{long_password}@db"),
        format!(r#""Login failed" password="a\" {SECRET}""#),
    ] {
        let line_number = message.len();
        directory
            .append("a.log", format!("E0412 09:15:01.000000 1 a.go:{line_number}] {message}\n"));
    }
    directory.write("rules.yaml", crate::support::HIT_RULES);
    let outputs = collect_outputs(&directory, "--rules rules.yaml a.log");
    for output in &outputs {
        assert!(!output.contains(SECRET), "{output}");
    }
    assert_contains_all(
        &outputs[1],
        &["shop/password=REDACTED", r#""k": "postgres://cart:REDACTED""#],
    );
}

#[test]
fn ordinary_controller_messages_stay_readable() {
    let messages = [
        r#"secret "foo" not found"#,
        r#""Syncing" key="ns/name" secret="shop/cart-tls" secretName="cart-tls""#,
        r#"{"msg":"Reconciling","key":"ns/name","Secret":{"name":"cart-tls","namespace":"shop"}}"#,
        r#"failed to get secret: secrets "cart-tls" is forbidden"#,
        r#"MountVolume.SetUp failed for volume "cart-token" : secret "cart-token" not found"#,
        r#"couldn't find key password in Secret shop/cart"#,
        r#"key "tls.key" is missing, and so is key "password""#,
        "Failed to watch *v1.Secret: failed to list *v1.Secret: Unauthorized",
        "no informer for /v1, Kind=Secret: timeout",
        "failed to fetch token: connection refused",
        "error getting credentials: exec: executable not found",
        "invalid bearer token, service account token has been invalidated",
        "open /var/run/secrets/kubernetes.io/serviceaccount/token: no such file or directory",
        r#"User "system:serviceaccount:auth:default" cannot list resource "secrets""#,
        r#"Get "https://10.0.0.1:443/apis/v1/users/ann@example.org?timeout=5s": EOF"#,
        "pulling oci://registry.example:5000/cart@sha256:0a1b",
        r#"{"topologyKey":"kubernetes.io/hostname","automountServiceAccountToken":false}"#,
        r#"{"name":"DB_PASSWORD","valueFrom":{"secretKeyRef":{"name":"db","key":"password"}}}"#,
        r#"{"name":"LOG_LEVEL","value":"debug","resources":["secrets","configmaps"]}"#,
        r#"{"reason":"InvalidToken","message":"Enter password:","code":401}"#,
        "tokens_controller.go:17] started with --token-file=/etc/token --password-file /etc/pw",
        "token= user=cart bypass=yes 100% done",
    ];
    let changed: Vec<_> = messages
        .iter()
        .map(|message| (*message, mask_text(message)))
        .filter(|(message, masked)| message != masked)
        .collect();
    assert!(changed.is_empty(), "{changed:#?}");
}

#[test]
fn text_next_to_a_secret_stays_readable() {
    for (text, expected) in [
        ("GET /a?token=x1&page=2 failed", "GET /a?token=REDACTED&page=2 failed"),
        (r#"{"password":1234,"user":"cart"}"#, r#"{"password":"REDACTED","user":"cart"}"#),
        ("map[Token:[x1] User:[cart]]", "map[Token:[REDACTED] User:[cart]]"),
        (r#"Get "http://a?sig=x1": EOF"#, r#"Get "http://a?sig=REDACTED": EOF"#),
    ] {
        assert_eq!(mask_text(text), expected);
    }
}

/// Applies one level of `encoding` escaping to `text`.
fn escape_text(text: &str, encoding: &str) -> String {
    match encoding {
        "json" => json!({"msg": text}).to_string(),
        "go-json" => escape_text(text, "json").replace('&', r"\u0026").replace('>', r"\u003e"),
        "logfmt" => format!("err={text:?}"),
        _ => {
            let encode_byte = |byte: u8| {
                if byte.is_ascii_alphanumeric() {
                    char::from(byte).to_string()
                } else {
                    format!("%{byte:02X}")
                }
            };
            format!("query={}", text.bytes().map(encode_byte).collect::<String>())
        }
    }
}

proptest! {
    #![proptest_config(create_seeded_config(3000))]

    #[test]
    fn masks_any_composition_of_key_separator_quoting_and_escaping(
        key in select(&["password", "DB_PASS", "clientSecret", "X-Auth-Token", "tls.key", "auth",
            "api_key", ".dockerconfigjson", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY"][..]),
        key_quote in select(&["", "\"", "'"][..]),
        separator in select(&["=", ":", ": ", " = ", " => ", ", value: ", ",\"value\":"][..]),
        value_quote in select(&["", "\"", "'"][..]),
        brackets in select(&[("", ""), ("[", "]"), ("[]string{", "}"), ("Some(", ")")][..]),
        quoted_infix in r#"[ -~]{0,4}"#,
        unquoted_infix in "[-&/+=@#!*.;:_~]{0,3}",
        encodings in prop::collection::vec(select(&["json", "go-json", "logfmt", "url"][..]), 0..4),
    ) {
        let infix = match value_quote {
            "" => unquoted_infix,
            quote => quoted_infix.replace('\\', r"\\").replace(quote, &format!("\\{quote}")),
        };
        let (opening, closing) = brackets;
        let value = format!("{opening}{value_quote}{SECRET}{infix}{SECRET}{value_quote}{closing}");
        let pair = format!("before {key_quote}{key}{key_quote}{separator}{value} after");
        let text = encodings.iter().fold(pair, |text, encoding| escape_text(&text, encoding));
        let masked = mask_text(&text);
        prop_assert!(!masked.contains(SECRET), "{text} became {masked}");
        prop_assert!(masked.contains("before") && masked.contains("after"), "{text} became {masked}");
    }

    #[test]
    fn masking_malformed_text_yields_valid_utf8(
        parts in prop::collection::vec(select(&["password", "--token", "value", "name", "secret",
            "=", ":", " ", ",", "\"", "'", "\\", "[", "]", "{", "<", ">", "%2", "5", "é", "&", "://", "@"][..]), 0..14),
    ) {
        let text = parts.concat();
        prop_assert!(str::from_utf8(&Redaction::MaskSecrets.redact_text(text.as_bytes())).is_ok());
    }
}
