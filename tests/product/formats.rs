//! Tests the level, message, caller, logger and fields that are parsed from each log format.

use ctrlog::testing::{Assembler, Record};
use ctrlog::testing::{LimitHits, Limits};

/// Returns each record of `log` as `level|message|caller|logger|key=value ...`.
fn parse_records(log: &str) -> Vec<String> {
    let (mut assembler, limits, mut records) =
        (Assembler::default(), Limits::default(), Vec::new());
    let decode_text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut describe_record = |entry: &ctrlog::testing::RawRecord| {
        records.push(Record::with_parsed(&entry.header, 8, |record| {
            let fields: Vec<_> = record
                .detail_fields()
                .map(|field| {
                    format!(
                        "{}={}",
                        decode_text(&field.key.to_bytes()),
                        decode_text(&field.value.to_bytes())
                    )
                })
                .collect();
            [
                record.level.name().into(),
                decode_text(&record.message),
                decode_text(&record.caller),
                decode_text(&record.logger),
                fields.join(" "),
            ]
            .join("|")
        }));
    };
    let formats = &crate::fixture::BUILTIN_CONFIG.rules.formats;
    assembler.push_block(
        log.as_bytes(),
        formats,
        &limits,
        &mut LimitHits::default(),
        &mut describe_record,
    );
    assembler.finish(formats, &limits, &mut LimitHits::default(), &mut describe_record);
    records
}

#[track_caller]
fn assert_parsed_records(cases: &[(&str, &str)]) {
    for (line, record) in cases {
        assert_eq!(parse_records(line), [*record], "{line}");
    }
}

#[test]
fn klog_is_parsed() {
    assert_parsed_records(&[
        ("I0412 09:15:02.123456       1 a.go:12] two words", "info|two words|a.go:12||"),
        ("F0412 09:15:02.123456 4121569 a.go:12] x", "fatal|x|a.go:12||"),
        (
            r#"E0412 09:15:02.123456 1 a.go:1] "a \"b\"" err="µ\x21" worker count=10 logger="l" o={"k":"} "} p={A:1 B:2}"#,
            r#"error|a "b"|a.go:1|l|err=µ! worker count=10 o={"k":"} "} p={A:1 B:2}"#,
        ),
        (
            r#"E0412 09:15:02.123456 1 a.go:1] "Cart" failed to sync "k", err: x"#,
            r#"error|"Cart" failed to sync "k", err: x|a.go:1||"#,
        ),
        (
            r#"I0412 09:15:02.123456 1 a.go:1] shop/cart "msg"="m" "error"="boom" "n"=1"#,
            "info|m|a.go:1|shop/cart|error=boom n=1",
        ),
        (r#""no header" a="b""#, "unknown|no header|||a=b"),
        (
            "E0412 09:15:02.123456 1 a.go:1] \"m\" err=<\n\tone \"1\"\n\t\n\tI0412 09:15:02.123456 1 b.go:1] two\n > a=<\n\tx\n > b=2",
            "error|m|a.go:1||err=one \"1\"\n\nI0412 09:15:02.123456 1 b.go:1] two a=x b=2",
        ),
    ]);
}

#[test]
fn unterminated_value_does_not_consume_the_next_record() {
    let log =
        "I0412 09:15:02.123456 1 a.go:1] \"m\" err=<\n\tone\nW0412 09:15:03.123456 1 b.go:2] next";
    assert_eq!(parse_records(log), ["info|m|a.go:1||err=one\n", "warning|next|b.go:2||"]);
}

#[test]
fn json_is_parsed() {
    assert_parsed_records(&[
        (
            r#"{"ts":1744449302123.456,"logger":"l","caller":"a/b.go:1","msg":"m","v":2,"err":"x"}"#,
            "info|m|a/b.go:1|l|err=x",
        ),
        (r#"{"ts":1744449302123.456,"msg":"m","err":"x","v":0}"#, "error|m|||err=x"),
        (
            r#"{"ts":1744449302123.456,"msg":"m","pod":{"name":"p"},"v":4}"#,
            r#"info|m|||pod={"name":"p"}"#,
        ),
        (r#"{"ts":1744449302123.456,"msg":"m","pod":"p","err":"x"}"#, "error|m|||pod=p err=x"),
        (r#"{"ts":1744449302123,"msg":"m","pod":"p","level":"warn"}"#, "warning|m|||pod=p"),
        (r#"{"ts":1744449302123,"msg":"m"}"#, "error|m|||"),
        (
            r#"{"level":"Level(-3)","ts":1744449302.1,"msg":"\ud83d\ude00 \u003cnil\u003e\n"}"#,
            "debug|😀 <nil>|||",
        ),
        (
            r#"{"a":[1,{"level":"error"}], "level": "WARN", "message": "m"}"#,
            r#"warning|m|||a=[1,{"level":"error"}]"#,
        ),
        (
            r#"{"level":"info","msg":"E0412 09:15:02.123456 1 a.go:1] \"inner\" k=\"v\"\n"}"#,
            "info|inner|a.go:1||k=v",
        ),
        (r#"{"level":"error","msg":"cut sho"#, "error|cut sho|||"),
        (r#"{"level":"info","msg":"m","a":1,"deep":[[[[[[[[[1]]]]]]]]],"b":2}"#, "info|m|||a=1"),
    ]);
}

#[test]
fn logfmt_and_terminal_formats_are_parsed() {
    assert_parsed_records(&[
        (
            r#"time="2025-04-12T09:15:02Z" level=warning msg="two words" a=1 empty= d="4µs""#,
            "warning|two words|||a=1 empty= d=4µs",
        ),
        ("time=2025-04-12T09:15:02.123Z level=DEBUG+1 msg=m g.k=v", "debug|m|||g.k=v"),
        ("level=error caller=a.go:1 msg=m", "error|m|a.go:1||"),
        (
            "\x1b[31mERRO\x1b[0m[0012] two words            \x1b[31mcontroller\x1b[0m=cart",
            "error|two words|||controller=cart",
        ),
    ]);
}

#[test]
fn console_format_is_parsed() {
    assert_parsed_records(&[
        (
            "2025-04-12T09:15:02Z\tINFO\tsetup\tmain.go:12\ttwo words\t{\"a b\": 1}",
            "info|two words|main.go:12|setup|a b=1",
        ),
        ("1.7444493021234e+09\t\x1b[31mERROR\x1b[0m\ttwo words", "error|two words|||"),
        (
            "2025-04-12T11:15:02.123+0200    WARN    setup   two words    {\"a\": 1}",
            "warning|two words||setup|a=1",
        ),
        (
            "2025-04-12T09:15:02Z ERROR controller.cart two words {\"a\": 1}",
            "error|two words||controller.cart|a=1",
        ),
        ("2025-04-12 09:15:02.123456 E a.go:12] two words", "error|two words|a.go:12||"),
    ]);
}

#[test]
fn unrecognized_line_becomes_the_message() {
    for line in [
        "hit k=a",
        "\tmain.go:12 +0x1d",
        "{not json}",
        "E: no such package",
        r#"Response Body: {"kind":"Status","message":"m"}"#,
        "set level=high for now",
        "I0412",
    ] {
        assert_eq!(parse_records(line), [format!("unknown|{line}|||")]);
    }
    assert_eq!(parse_records("\n  \r\n\u{feff}\n"), [""; 0]);
}
