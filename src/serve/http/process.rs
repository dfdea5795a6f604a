//! The standard `process_*` metrics, on systems that have `/proc`.

use crate::series::{Labels, SelfMetricFamily};

pub(super) fn collect_process_metrics() -> procfs::ProcResult<Vec<SelfMetricFamily>> {
    let process = procfs::process::Process::myself()?;
    let stat = process.stat()?;
    let ticks_per_second = procfs::ticks_per_second() as f64;
    let max_fd_count =
        rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
    let metrics = [
        (
            "process_cpu_seconds_total",
            "User and system CPU time spent.",
            (stat.utime + stat.stime) as f64 / ticks_per_second,
        ),
        (
            "process_resident_memory_bytes",
            "Resident memory size in bytes.",
            (stat.rss * procfs::page_size()) as f64,
        ),
        ("process_virtual_memory_bytes", "Virtual memory size in bytes.", stat.vsize as f64),
        ("process_open_fds", "Open file descriptors.", process.fd_count()? as f64),
        ("process_max_fds", "Maximum number of open file descriptors.", max_fd_count as f64),
        (
            "process_start_time_seconds",
            "Unix time at which the process started.",
            procfs::boot_time_secs()? as f64 + stat.starttime as f64 / ticks_per_second,
        ),
    ];
    Ok(metrics
        .map(|(name, help, value)| SelfMetricFamily {
            name,
            help,
            samples: vec![(Labels::default(), value)],
        })
        .into())
}
