//! The `pods/log` subresource.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::connection::{Chunk, Reply};
use super::{PODS, Request, Response, State};

/// The lines of one run of a container, in file order.
type Run = Vec<(Timestamp, String)>;

/// The runs of each `NAMESPACE/POD/CONTAINER`, oldest first.
#[derive(Default)]
pub(super) struct PodLogs(BTreeMap<String, Vec<Run>>);

impl PodLogs {
    pub(super) fn append_lines(&mut self, source: &str, time: Timestamp, text: &str) {
        let run = self.get_or_insert_runs(source).last_mut().unwrap();
        run.extend(text.split_inclusive('\n').map(|line| (time, line.to_owned())));
    }

    pub(super) fn start_run(&mut self, source: &str) {
        self.get_or_insert_runs(source).push(Run::new());
    }

    fn get_or_insert_runs(&mut self, source: &str) -> &mut Vec<Run> {
        self.0.entry(source.into()).or_insert_with(|| vec![Run::new()])
    }
}

/// The `NAMESPACE/POD/CONTAINER` of a log request.
pub(super) fn parse_source(request: &Request) -> Option<String> {
    let path = request.path.strip_prefix("/api/v1/namespaces/")?.strip_suffix("/log")?;
    let (namespace, pod) = path.split_once("/pods/")?;
    Some(format!("{namespace}/{pod}/{}", request.get_parameter("container")))
}

pub(super) fn serve_log(state: &mut State, source: String, request: Request) -> Reply {
    if state.store.get_object(PODS, source.rsplit_once('/').unwrap().0).is_none() {
        return Reply::Response(Response::from_status(404, "pod not found"));
    }
    let run_count = state.logs.get_or_insert_runs(&source).len();
    let Some(run_index) = run_count.checked_sub(1 + usize::from(request.has_flag("previous")))
    else {
        return Reply::Response(Response::from_status(
            400,
            "previous terminated container not found",
        ));
    };
    let since_second =
        request.get_parameter("sinceTime").parse().map_or(i64::MIN, Timestamp::as_second);
    let mut line_index = 0;
    Reply::Stream(Box::new(move |state| {
        let runs = &state.logs.0[&source];
        let mut text = String::new();
        for (time, line) in &runs[run_index][line_index..] {
            if time.as_second() >= since_second {
                if request.has_flag("timestamps") {
                    text += &format!("{time:.9} ");
                }
                text += line;
            }
        }
        line_index = runs[run_index].len();
        if !text.is_empty() {
            Chunk::Data(text)
        } else if request.has_flag("follow")
            && run_index + 1 == runs.len()
            && is_running(state, &source)
        {
            Chunk::Pending
        } else {
            Chunk::End
        }
    }))
}

fn is_running(state: &State, source: &str) -> bool {
    let (pod_key, container) = source.rsplit_once('/').unwrap();
    let Some(pod) = state.store.get_object(PODS, pod_key) else { return false };
    let lists =
        ["containerStatuses", "initContainerStatuses"].map(|key| pod["status"][key].as_array());
    let mut statuses = lists.into_iter().flatten().flatten();
    statuses.any(|status| status["name"] == container && status["state"]["running"].is_object())
}
