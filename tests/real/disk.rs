//! File system failures: a full tmpfs, and a FUSE mount whose reads block.

use crate::support::{
    Exporter, HIT_RULES, Process, Signal, TestDirectory, generate_hits, wait_until,
};
use crate::tools::{build_tool_command, run_tool};

#[test]
#[ignore = "needs unshare and mount"]
fn continues_counting_on_full_disk() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", HIT_RULES);
    directory.append("a.log", generate_hits(3));
    std::fs::create_dir(directory.get_path("state")).unwrap();
    // The mount is private to the exporter's mount namespace, and is removed when the exporter
    // exits.
    let mut command = build_tool_command(&directory, "unshare --map-root-user --mount sh -c");
    command.arg(r#"mount -t tmpfs -o size=64k tmpfs state && exec "$0" serve --web.listen-address 127.0.0.1:0 --rules rules.yaml --state-dir state a.log"#);
    command.arg(env!("CARGO_BIN_EXE_ctrlog"));
    let exporter = Exporter::start(command);
    let state =
        std::path::PathBuf::from(format!("/proc/{}/cwd/state", exporter.process.child.id()));
    assert_eq!(exporter.scrape_metrics().hit_count(), 3);

    assert_eq!(
        std::fs::write(state.join("filler"), [0; 1 << 17]).unwrap_err().kind(),
        std::io::ErrorKind::StorageFull
    );
    // Saving 200 new series needs more than the free space in the state file's last block.
    directory.append(
        "a.log",
        (0..200).map(|key| format!("hit k=a-long-value-{key}\n")).collect::<String>(),
    );
    assert_eq!(exporter.scrape_metrics().hit_count(), 203);
    assert!(exporter.scrape_metrics().get_total("ctrlog_state_save_errors_total") >= 1.0);
    assert_eq!(["state", "state.stale"].map(|name| state.join(name).exists()), [false, true]);

    std::fs::remove_file(state.join("filler")).unwrap();
    assert_eq!(exporter.scrape_metrics().hit_count(), 203);
    assert_eq!(["state", "state.stale"].map(|name| state.join(name).exists()), [true, false]);
}

#[test]
#[ignore = "needs bindfs"]
fn reads_other_sources_while_one_read_blocks() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", HIT_RULES);
    directory.append("server/a.log", generate_hits(3));
    directory.append("local.log", generate_hits(10));
    std::fs::create_dir(directory.get_path("mount")).unwrap();
    let mut server = Process::start(&mut build_tool_command(
        &directory,
        "bindfs -f -o auto_unmount,attr_timeout=0,entry_timeout=0 server mount",
    ));
    server.wait_for("the mount", |_| directory.get_path("mount/a.log").exists().then_some(()));
    let exporter = directory.start_exporter("--rules rules.yaml --state-dir state mount local.log");
    assert_eq!(exporter.scrape_metrics().hit_count(), 13);

    server.send_signal(Signal::STOP);
    let append_and_scrape = |hit_count| {
        directory.append("local.log", generate_hits(hit_count));
        let metrics = exporter.scrape_metrics();
        (
            metrics.hit_count(),
            metrics.get_total("ctrlog_source_stuck") + metrics.get_total("ctrlog_inputs_stuck")
                > 0.0,
        )
    };
    let blocked_results = [append_and_scrape(10), append_and_scrape(10)];
    directory.append("server/a.log", generate_hits(1));
    server.send_signal(Signal::CONT);
    assert_eq!(blocked_results, [(23, true), (33, true)]);
    wait_until("the mount to be read again", || {
        (append_and_scrape(0) == (34, false)).then_some(())
    });
    drop(exporter);
    run_tool(&directory, "fusermount3 -u mount");
}
