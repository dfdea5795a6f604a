//! Tests deleted and unreadable files, and partial, NUL-padded, oversized and non-UTF-8 lines.

use ctrlog::testing::Limit;

use crate::fixture::FollowerFixture;
use crate::support::generate_hits;

#[test]
fn files_deleted_after_a_write_are_read_to_the_end() {
    let mut fixture = FollowerFixture::new("*.log");
    let names: Vec<_> = (0..200).map(|number| format!("{number}.log")).collect();
    for name in &names {
        fixture.directory.append(name, generate_hits(10));
    }
    fixture.scrape_metrics();
    for name in &names {
        fixture.directory.append(name, generate_hits(1));
        fixture.directory.remove(name);
    }
    assert_eq!(fixture.scrape_hit_count(), 2200);
    fixture.skip_seconds(6);
    assert_eq!(fixture.scrape_hit_count(), 2200);
    assert_eq!(fixture.list_open_files(), [""; 0]);
}

#[test]
fn reading_resumes_after_an_open_error() {
    let mut fixture = FollowerFixture::new("a.log b.log");
    fixture.directory.append("a.log", generate_hits(2));
    fixture.directory.append("b.log", generate_hits(1));
    fixture.scrape_metrics();
    fixture.simulate_crash();
    // Opening a self-referential symlink fails, even for root.
    fixture.directory.rename("a.log", "aside");
    fixture.directory.create_symlink("a.log", "a.log");
    fixture.directory.append("aside", generate_hits(4));
    fixture.directory.append("b.log", generate_hits(1));
    let other_series =
        format!("hits_total{{source=\"{}\"}}", fixture.directory.get_path_string("b.log"));
    for _ in 0..3 {
        assert_eq!(fixture.scrape_metrics().get_total(&other_series), 2.0);
    }
    fixture.directory.rename("aside", "a.log");
    assert_eq!(fixture.scrape_hit_count(), 8);
    assert_eq!(fixture.get_error_count(), 1);
}

#[test]
fn corrupt_archive_counts_one_error_and_reading_continues() {
    let mut fixture = FollowerFixture::new("a.log");
    let archive = crate::support::compress_gzip(generate_hits(50_000).as_bytes());
    fixture.directory.write("a.log.1.gz", &archive[..archive.len() / 2]);
    fixture.directory.append("a.log", "hit k=new\n");
    for _ in 0..3 {
        fixture.skip_seconds(3);
        assert_eq!(fixture.scrape_metrics().get_total(r#"hits_total{k="new"}"#), 1.0);
    }
    assert_eq!(fixture.get_error_count(), 1);
    fixture.directory.write("a.log.1.gz", &archive);
    assert_eq!(fixture.scrape_hit_count(), 50_001);
}

#[test]
fn nul_bytes_before_a_line_are_skipped() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture
        .directory
        .append("a.log", [&[0; 4096][..], b"hit k=a\n", &[0; 10], b"hit k=a\n"].concat());
    assert_eq!(fixture.scrape_hit_count(), 2);
}

#[test]
fn a_runtime_fragment_is_joined_across_a_rotation_and_a_crash() {
    let mut fixture = FollowerFixture::new("0.log");
    fixture.directory.append("0.log", "2025-04-12T09:15:02.1Z stdout P hit k=a\n");
    assert_eq!(fixture.scrape_hit_count(), 0);
    fixture.simulate_crash();
    fixture.directory.rename("0.log", "0.log.20250412-091502");
    fixture.directory.append(
        "0.log",
        "2025-04-12T09:15:02.2Z stderr F other\n2025-04-12T09:15:02.3Z stdout F b\n",
    );
    assert_eq!(fixture.scrape_metrics().get_label_values("hits_total", "k"), ["ab"]);
}

#[test]
fn partial_line_is_buffered_until_its_newline() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append("a.log", "hit k=a");
    fixture.scrape_metrics();
    fixture.skip_seconds(3600);
    assert_eq!(fixture.scrape_hit_count(), 0);
    fixture.directory.append("a.log", "b\n");
    assert_eq!(fixture.scrape_metrics().get_label_values("hits_total", "k"), ["ab"]);
}

#[test]
fn a_rotated_files_last_line_needs_no_newline() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append("a.log", "hit k=a");
    fixture.scrape_metrics();
    fixture.directory.rename("a.log", "a.log.1");
    fixture.directory.append("a.log", "hit k=b\n");
    fixture.scrape_metrics();
    fixture.skip_seconds(6);
    assert_eq!(fixture.scrape_metrics().get_label_values("hits_total", "k"), ["a", "b"]);
}

#[test]
fn line_of_100_mib_is_skipped() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append("a.log", "hit k=a\n");
    let chunk = "x".repeat(25 << 20);
    for _ in 0..4 {
        fixture.directory.append("a.log", &chunk);
        fixture.scrape_metrics();
        fixture.simulate_crash();
    }
    fixture.directory.append("a.log", "hit k=bad\nhit k=a\n");
    let metrics = fixture.scrape_metrics();
    assert_eq!(
        (metrics.hit_count(), metrics.get_label_values("hits_total", "k")),
        (2, vec!["a".into()])
    );

    fixture.directory.append("a.log", chunk + "hit k=bad\n");
    assert_eq!(fixture.scrape_hit_count(), 2);
    assert_eq!(fixture.get_or_start_follower().activity().limit_hits.get(Limit::LineBytes), 1);
}

#[test]
fn the_line_limit_is_exact_at_any_size() {
    for limit in [20, 128 << 10, 1 << 20] {
        let mut fixture = FollowerFixture::new("a.log");
        fixture.limits.line_bytes = limit;
        let format_line = |length: usize| format!("hit k=a {}\n", "x".repeat(length - 8));
        fixture.directory.append(
            "a.log",
            format_line(limit)
                + &format_line(limit + 1)
                + &format_line(limit + 9)
                + &format_line(limit),
        );
        assert_eq!(fixture.scrape_hit_count(), 2, "{limit}");
        assert_eq!(
            fixture.get_or_start_follower().activity().limit_hits.get(Limit::LineBytes),
            2,
            "{limit}"
        );
    }
}

#[test]
fn a_record_joined_past_the_limit_is_skipped_whole() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.limits.record_bytes = 100;
    let format_fragment =
        |tag: char, text: &str| format!("2025-04-12T09:15:02.1Z stdout {tag} {text}\n");
    fixture.directory.append(
        "a.log",
        format_fragment('P', &"x".repeat(60)).repeat(3)
            + &format_fragment('F', "hit k=bad")
            + &format_fragment('F', "hit k=a"),
    );
    fixture.directory.append(
        "a.log",
        format!(
            "I0412 09:15:02.000000 1 a.go:1] \"hit k=bad\" err=<\n{} > n=1\nhit k=a\n",
            "\ta long line\n".repeat(20)
        ),
    );
    assert_eq!(fixture.scrape_metrics().get_label_values("hits_total", "k"), ["a"]);
    assert_eq!(fixture.get_or_start_follower().activity().limit_hits.get(Limit::RecordBytes), 2);
}

#[test]
fn invalid_utf8_is_replaced_and_split_characters_are_joined() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append("a.log", b"hit k=\xff\nhit k=\xfe\nhit k=\x07\nhit k=1\xc2");
    fixture.scrape_metrics();
    fixture.directory.append("a.log", b"\xb5s\n");
    let metrics = fixture.scrape_metrics();
    assert_eq!(
        (
            metrics.get_total("hits_total{k=\"\u{fffd}\"}"),
            metrics.get_total("hits_total{k=\"1µs\"}")
        ),
        (3.0, 1.0)
    );
}

#[test]
fn long_label_is_truncated_at_a_character_boundary() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.limits.label_bytes = 5;
    fixture.directory.append("a.log", "hit k=ééé\nhit k=ééö\nhit k=short\n");
    assert_eq!(fixture.scrape_metrics().get_label_values("hits_total", "k"), ["short", "éé"]);
    assert_eq!(fixture.get_or_start_follower().activity().limit_hits.get(Limit::LabelBytes), 2);
}

#[test]
fn files_past_the_open_limit_are_still_read() {
    let mut fixture = FollowerFixture::new("*.log");
    fixture.limits.open_files = 3;
    for round in 1..=3 {
        for number in 0..10 {
            fixture.directory.append(&format!("{number}.log"), generate_hits(1));
        }
        assert_eq!(fixture.scrape_hit_count(), round * 10);
        assert_eq!(fixture.list_open_files().len(), 3);
    }
    assert_eq!(fixture.get_or_start_follower().activity().limit_hits.get(Limit::OpenFiles), 7);
}
