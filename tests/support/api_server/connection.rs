//! HTTP/1.1 on one connection, with keep-alive and chunked streams.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Instant;

use super::{ConnectionRecord, ConnectionState, Request, Response, Shared, State, pod_logs, store};

pub(super) enum Chunk {
    Data(String),
    /// Nothing to send until the state changes.
    Pending,
    End,
}

pub(super) enum Reply {
    Response(Response),
    /// A 200 response with a chunked body. The function is polled for the next chunk after each
    /// change of `State`.
    Stream(Box<dyn FnMut(&State) -> Chunk>),
}

struct Connection<'a> {
    shared: &'a Shared,
    index: usize,
    socket: &'a TcpStream,
}

pub(super) fn serve_connection(shared: &Shared, socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut reader = BufReader::new(&socket);
    let mut known_index = None;
    while let Some((request, is_keep_alive)) = read_request(&mut reader)? {
        let mut state = shared.lock_state();
        let index = *known_index.get_or_insert(state.connections.len());
        if index == state.connections.len() {
            state
                .connections
                .push(ConnectionRecord { state: ConnectionState::Open, request: None });
        }
        state.connections[index].request = Some(request.clone());
        state.requests.push(request.clone());
        let reply = route_request(&mut state, request);
        drop(state);
        Connection { shared, index, socket: &socket }.send_reply(reply)?;
        if !is_keep_alive {
            break;
        }
        shared.lock_state().connections[index].request = None;
    }
    Ok(())
}

/// Returns the request and whether it allows keep-alive, or `None` at the end of the input.
fn read_request(reader: &mut impl BufRead) -> io::Result<Option<(Request, bool)>> {
    let head = reader.lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head = head.collect::<io::Result<Vec<_>>>()?;
    let mut words = head.first().into_iter().flat_map(|line| line.split(' '));
    let (Some(method), Some(target)) = (words.next(), words.next()) else { return Ok(None) };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let request = Request {
        method: method.into(),
        path: path.into(),
        query: form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
        time: Instant::now(),
    };
    Ok(Some((request, !head.iter().any(|line| line.eq_ignore_ascii_case("connection: close")))))
}

fn route_request(state: &mut State, request: Request) -> Reply {
    let mut overrides = state.overrides.iter_mut().filter(|entry| entry.remaining_count > 0);
    if let Some(entry) = overrides.find(|entry| (entry.matches)(&request)) {
        entry.remaining_count -= 1;
        Reply::Response(entry.response.clone())
    } else if request.method != "GET" {
        Reply::Response(Response::from_status(405, "method not allowed"))
    } else if let Some(source) = pod_logs::parse_source(&request) {
        pod_logs::serve_log(state, source, request)
    } else {
        store::serve_resource(&state.store, request)
    }
}

impl Connection<'_> {
    fn send_reply(&mut self, reply: Reply) -> io::Result<()> {
        match reply {
            Reply::Response(Response::Stall) => self.wait_until(|_| None),
            Reply::Response(Response::Complete { code, retry_after_seconds, body }) => {
                let header =
                    retry_after_seconds.map(|seconds| format!("Retry-After: {seconds}\r\n"));
                let (header, length) = (header.unwrap_or_default(), body.len());
                self.send_text(&format!(
                    "HTTP/1.1 {code} \r\n{header}Content-Length: {length}\r\n\r\n{body}"
                ))
            }
            Reply::Stream(mut poll_chunk) => {
                self.send_text("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")?;
                loop {
                    let data = self.wait_until(|state| match poll_chunk(state) {
                        Chunk::Data(data) if !data.is_empty() => Some(data),
                        Chunk::Data(_) | Chunk::Pending => None,
                        Chunk::End => Some(String::new()),
                    })?;
                    self.send_text(&format!("{:x}\r\n{data}\r\n", data.len()))?;
                    if data.is_empty() {
                        return Ok(());
                    }
                }
            }
        }
    }

    fn send_text(&mut self, text: &str) -> io::Result<()> {
        self.wait_until(|_| Some(()))?;
        self.socket.write_all(text.as_bytes())
    }

    /// Blocks until `poll` returns a value or the connection is closed. `poll` is not called while
    /// the connection is stalled.
    fn wait_until<T>(&self, mut poll: impl FnMut(&State) -> Option<T>) -> io::Result<T> {
        let mut state = self.shared.lock_state();
        loop {
            let connection_state = state.connections[self.index].state;
            if state.is_stopped || connection_state == ConnectionState::Closed {
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            if connection_state == ConnectionState::Open
                && let Some(value) = poll(&state)
            {
                return Ok(value);
            }
            state = self.shared.changed.wait(state).unwrap();
        }
    }
}
