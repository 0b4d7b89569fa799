//! A mock model server that implements the Anthropic, OpenAI and Gemini APIs on a loopback address.
//!
//! The builder and the reviewer each have a response queue. If the queue is empty and has no fallback,
//! the server returns HTTP 400, which makes every client exit without running its stop hook.

mod protocol;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use crate::client_kind::ClientKind;

/// The token counts reported in every response.
pub const INPUT_TOKENS: u64 = 100;
pub const OUTPUT_TOKENS: u64 = 20;
/// The first sentence of every reviewer prompt, which identifies a request as `Role::Reviewer`.
const REVIEWER_PROMPT_MARKER: &str = "You are being consulted by gatehouse.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelRole {
    Builder,
    Reviewer,
}

/// A client-independent model response. The server converts it to the format of the requesting client.
#[derive(Clone, Debug)]
pub enum MockResponse {
    /// A text response, which ends the turn and triggers the stop hook.
    Text(String),
    /// A structured-output response, which ends the turn.
    Verdict(Value),
    Shell(String),
    Read(String),
    Write {
        path: String,
        content: String,
    },
    /// A tool call that replaces the complete lines `old` with `new` in `path`.
    Edit {
        path: String,
        old: String,
        new: String,
    },
    /// A call to an arbitrary tool. `name` is the client-specific tool name.
    Tool {
        name: String,
        input: Value,
    },
    /// An HTTP error response. `code` is the vendor-specific error code.
    HttpError {
        status: u16,
        code: String,
        message: String,
        retry_after: Option<u32>,
    },
    /// Keeps the connection open without responding until the server is dropped.
    Hang,
}

impl MockResponse {
    pub fn from_text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    pub fn run_shell(command: impl Into<String>) -> Self {
        Self::Shell(command.into())
    }

    pub fn read_file(path: impl Into<String>) -> Self {
        Self::Read(path.into())
    }

    pub fn write_file(path: impl Into<String>, content: impl Into<String>) -> Self {
        Self::Write { path: path.into(), content: content.into() }
    }

    pub fn edit_file(path: impl Into<String>, old: &str, new: &str) -> Self {
        Self::Edit { path: path.into(), old: old.into(), new: new.into() }
    }

    pub fn call_tool(name: &str, input: Value) -> Self {
        Self::Tool { name: name.into(), input }
    }

    /// Builds a Codex `apply_patch` call. `hunks` is the text between `*** Begin Patch` and `*** End Patch`.
    pub fn apply_patch(hunks: &str) -> Self {
        Self::call_tool(
            "apply_patch",
            json!(format!("*** Begin Patch\n{}\n*** End Patch", hunks.trim_end_matches('\n'))),
        )
    }

    pub fn from_error(status: u16, message: &str) -> Self {
        Self::HttpError { status, code: "scripted_error".into(), message: message.into(), retry_after: None }
    }
}

/// An HTTP request received by the mock server.
#[derive(Clone, Debug)]
pub struct RecordedRequest {
    pub client: ClientKind,
    pub role: ModelRole,
    pub path: String,
    /// Header name-value pairs. Names are lowercase.
    pub headers: Vec<(String, String)>,
    pub body: Value,
}

impl RecordedRequest {
    /// Returns every string in `body`, one per line: instructions, tool descriptions and messages.
    pub fn get_full_text(&self) -> String {
        collect_strings(&self.body)
    }

    /// Returns the text after the last model message: a prompt, a tool result or a hook's block reason.
    pub fn get_latest_message(&self) -> String {
        let messages = protocol::get_messages(self);
        let start = messages.iter().rposition(protocol::is_from_model).map_or(0, |index| index + 1);
        messages[start..].iter().map(collect_strings).collect()
    }

    /// Returns the text of the messages before the first model message.
    pub fn get_prompt(&self) -> String {
        protocol::get_messages(self)
            .iter()
            .take_while(|message| !protocol::is_from_model(message))
            .map(collect_strings)
            .collect()
    }
}

fn collect_strings(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(collect_strings).collect(),
        Value::Object(fields) => fields.values().map(collect_strings).collect(),
        _ => String::new(),
    }
}

type ResponseCallback = Box<dyn FnMut(&RecordedRequest) -> MockResponse + Send>;

#[derive(Default)]
struct ResponseQueue {
    responses: VecDeque<MockResponse>,
    fallback: Option<ResponseCallback>,
}

#[derive(Default)]
struct ServerState {
    /// Indexed by `Role`. Each has its own lock, so the builder's fallback can block until a review ends.
    queues: [Mutex<ResponseQueue>; 2],
    requests: Mutex<Vec<RecordedRequest>>,
    pending_requests: Mutex<Vec<tiny_http::Request>>,
}

pub struct MockServer {
    server: Arc<tiny_http::Server>,
    state: Arc<ServerState>,
}

impl MockServer {
    /// Listens on `address`, such as `127.0.0.1:0`.
    pub fn start_server(address: &str) -> Self {
        let server =
            Arc::new(tiny_http::Server::http(address).expect("cannot bind the mock server to `address`"));
        let mock = Self { server: server.clone(), state: Arc::default() };
        let state = mock.state.clone();
        thread::spawn(move || {
            for request in server.incoming_requests() {
                let state = state.clone();
                thread::spawn(move || state.handle_request(request));
            }
        });
        mock
    }

    pub fn get_url(&self) -> String {
        format!("http://{}", self.server.server_addr())
    }

    pub fn queue_builder_responses(&self, responses: impl IntoIterator<Item = MockResponse>) {
        self.state.lock_queue(ModelRole::Builder).responses.extend(responses);
    }

    pub fn queue_reviewer_responses(&self, responses: impl IntoIterator<Item = MockResponse>) {
        self.state.lock_queue(ModelRole::Reviewer).responses.extend(responses);
    }

    /// Sets `responder` to generate the responses for `role` when its queue is empty.
    pub fn set_fallback(
        &self,
        role: ModelRole,
        responder: impl FnMut(&RecordedRequest) -> MockResponse + Send + 'static,
    ) {
        self.state.lock_queue(role).fallback = Some(Box::new(responder));
    }

    /// Returns the number of responses remaining in the queue for `role`.
    pub fn count_queued_responses(&self, role: ModelRole) -> usize {
        self.state.lock_queue(role).responses.len()
    }

    /// Returns the requests for `role` in arrival order. Request `n + 1` contains the result of response `n`.
    pub fn get_requests(&self, role: ModelRole) -> Vec<RecordedRequest> {
        self.state.requests.lock().unwrap().iter().filter(|request| request.role == role).cloned().collect()
    }

    /// Returns the result of `get_latest_message` for each request of `role`.
    pub fn get_received_messages(&self, role: ModelRole) -> Vec<String> {
        self.get_requests(role).iter().map(RecordedRequest::get_latest_message).collect()
    }

    /// Clears the response queues, the fallbacks and the recorded requests.
    pub fn reset_state(&self) {
        self.state.queues.iter().for_each(|queue| *queue.lock().unwrap() = ResponseQueue::default());
        self.state.requests.lock().unwrap().clear();
    }
}

impl Drop for MockServer {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

impl ServerState {
    fn lock_queue(&self, role: ModelRole) -> std::sync::MutexGuard<'_, ResponseQueue> {
        self.queues[role as usize].lock().expect("a fallback responder panicked")
    }

    fn handle_request(&self, mut http_request: tiny_http::Request) {
        let path = http_request.url().split('?').next().unwrap_or_default().to_owned();
        let client = match protocol::route_request(http_request.method(), &path) {
            Ok(client) => client,
            Err(response) => return drop(http_request.respond(response)),
        };
        let Ok(body) = serde_json::from_reader(std::io::BufReader::new(http_request.as_reader())) else {
            return;
        };
        let to_pair =
            |header: &tiny_http::Header| (header.field.to_string().to_lowercase(), header.value.to_string());
        let headers = http_request.headers().iter().map(to_pair).collect();
        let mut request = RecordedRequest { client, role: ModelRole::Builder, path, headers, body };
        if request.get_prompt().contains(REVIEWER_PROMPT_MARKER) {
            request.role = ModelRole::Reviewer;
        }
        let sequence_number = {
            let mut requests = self.requests.lock().unwrap();
            requests.push(request.clone());
            requests.len()
        };
        let mock_response = self.lock_queue(request.role).take_next_response(&request);
        match protocol::build_response(&request, mock_response, sequence_number) {
            Some(response) => drop(http_request.respond(response)),
            None => self.pending_requests.lock().unwrap().push(http_request),
        }
    }
}

impl ResponseQueue {
    fn take_next_response(&mut self, request: &RecordedRequest) -> MockResponse {
        let response = self.responses.pop_front().or_else(|| Some(self.fallback.as_mut()?(request)));
        response.unwrap_or_else(|| {
            MockResponse::from_error(400, &format!("the {:?} response queue is empty", request.role))
        })
    }
}
