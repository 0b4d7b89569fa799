//! The Anthropic, OpenAI and Gemini request and response formats, and each client's tool names.

use serde_json::{Value, json};
use tiny_http::{Header, Method};

use super::{INPUT_TOKENS, MockResponse, OUTPUT_TOKENS, RecordedRequest};
use crate::client_kind::ClientKind;

type Response = tiny_http::Response<std::io::Cursor<Vec<u8>>>;

/// The maximum time that Codex waits for a command before returning control to the model.
const CODEX_YIELD_TIMEOUT_MILLIS: u32 = 30_000;

enum ModelOutput {
    Text(String),
    ToolCall(String, Value),
}

/// Returns the client that sent a completion request, or `Err` with a fixed response for any other request.
pub fn route_request(method: &Method, path: &str) -> Result<ClientKind, Response> {
    match (method, path.rsplit(['/', ':']).next().unwrap_or_default()) {
        (Method::Post, "messages") => Ok(ClientKind::Claude),
        (Method::Post, "responses") => Ok(ClientKind::Codex),
        (Method::Post, "streamGenerateContent") => Ok(ClientKind::Gemini),
        // Several clients use the Chat Completions API, so each has its name in its base URL.
        (Method::Post, "completions") => (ClientKind::ALL.into_iter())
            .find(|client| path.split('/').nth(1) == Some(client.as_str()))
            .ok_or_else(|| create_json_response(404, &json!({}))),
        // HTTP 426 makes Codex fall back from WebSocket to HTTP.
        (Method::Get, "responses") => Err(create_json_response(426, &json!({}))),
        // One response satisfies Gemini's model routing, next-speaker check and loop detection.
        (Method::Post, "generateContent") => {
            let default_fields = json!({
                "reasoning": "", "model_choice": "pro", "next_speaker": "user",
                "complexity_reasoning": "", "complexity_score": 90,
                "unproductive_state_analysis": "", "unproductive_state_confidence": 0,
            });
            let mut body = build_gemini_event(ModelOutput::Text(default_fields.to_string()));
            body["usageMetadata"] = json!({});
            Err(create_json_response(200, &body))
        }
        _ => Err(create_json_response(404, &json!({}))),
    }
}

pub fn get_messages(request: &RecordedRequest) -> &[Value] {
    let message_lists = ["messages", "input", "contents"].map(|name| request.body[name].as_array());
    message_lists.into_iter().flatten().next().map_or(&[], Vec::as_slice)
}

pub fn is_from_model(message: &Value) -> bool {
    message["role"] == "assistant" || message["role"] == "model" || message["type"] == "custom_tool_call"
}

/// Converts `mock_response` to an HTTP response, with `sequence_number` in its ids. Returns `None` for `Hang`.
pub fn build_response(
    request: &RecordedRequest,
    mock_response: MockResponse,
    sequence_number: usize,
) -> Option<Response> {
    use ClientKind::{Claude, Codex, Copilot, Gemini, OpenCode, Pi, Qwen};
    let build_tool_call = |name: &str, input| ModelOutput::ToolCall(name.into(), input);
    let prefix_lines =
        |prefix, text: &str| text.lines().map(|line| format!("{prefix}{line}\n")).collect::<String>();
    let respond_with = |mock_response| build_response(request, mock_response, sequence_number);
    let output = match (request.client, mock_response) {
        (_, MockResponse::Hang) => return None,
        (_, MockResponse::HttpError { status, code, message, retry_after }) => {
            let error = json!({"type": code, "status": code, "message": message});
            let mut body = json!({"type": "error", "error": error});
            body["error"]["code"] = if request.client == Gemini { json!(status) } else { json!(code) };
            let retry_header = retry_after.map(|seconds| create_header("retry-after", &seconds.to_string()));
            return Some(
                retry_header.into_iter().fold(create_json_response(status, &body), Response::with_header),
            );
        }
        (_, MockResponse::Text(text)) => ModelOutput::Text(text),
        (_, MockResponse::Tool { name, input }) => ModelOutput::ToolCall(name, input),
        (Claude, MockResponse::Verdict(verdict)) => build_tool_call("StructuredOutput", verdict),
        (_, MockResponse::Verdict(verdict)) => ModelOutput::Text(verdict.to_string()),

        (Claude, MockResponse::Shell(command)) => build_tool_call("Bash", json!({"command": command})),
        (Copilot | Pi | OpenCode, MockResponse::Shell(command)) => {
            build_tool_call("bash", json!({"command": command, "description": "Run it."}))
        }
        (Gemini | Qwen, MockResponse::Shell(command)) => {
            build_tool_call("run_shell_command", json!({"command": command}))
        }
        // Disables the login shell, because it would reset `PATH`.
        (Codex, MockResponse::Shell(command)) => build_tool_call(
            "exec_command",
            json!({"cmd": command, "login": false, "yield_time_ms": CODEX_YIELD_TIMEOUT_MILLIS}),
        ),
        (Codex, MockResponse::Read(path)) => {
            return respond_with(MockResponse::Shell(format!("cat {}", shlex::try_quote(&path).ok()?)));
        }
        (Codex, MockResponse::Write { path, content }) => {
            return respond_with(MockResponse::apply_patch(&format!(
                "*** Add File: {path}\n{}",
                prefix_lines('+', &content)
            )));
        }
        (Codex, MockResponse::Edit { path, old, new }) => {
            let (old, new) = (prefix_lines('-', &old), prefix_lines('+', &new));
            return respond_with(MockResponse::apply_patch(&format!(
                "*** Update File: {path}\n@@\n{old}{new}"
            )));
        }
        (Copilot, MockResponse::Read(path)) => build_tool_call("view", json!({"path": path})),
        (Copilot, MockResponse::Write { path, content }) => {
            build_tool_call("create", json!({"path": path, "file_text": content}))
        }
        (Copilot, MockResponse::Edit { path, old, new }) => {
            build_tool_call("edit", json!({"path": path, "old_str": old, "new_str": new}))
        }
        (Pi, MockResponse::Read(path)) => build_tool_call("read", json!({"path": path})),
        (Pi, MockResponse::Write { path, content }) => {
            build_tool_call("write", json!({"path": path, "content": content}))
        }
        (Pi, MockResponse::Edit { path, old, new }) => {
            build_tool_call("edit", json!({"path": path, "edits": [{"oldText": old, "newText": new}]}))
        }
        (Qwen | OpenCode, MockResponse::Edit { .. })
        | (OpenCode, MockResponse::Read(_) | MockResponse::Write { .. }) => {
            panic!("use `MockResponse::Tool` for this file tool of {:?}", request.client)
        }
        (client, MockResponse::Read(path)) => {
            build_tool_call(if client == Claude { "Read" } else { "read_file" }, json!({"file_path": path}))
        }
        (client, MockResponse::Write { path, content }) => build_tool_call(
            if client == Claude { "Write" } else { "write_file" },
            json!({"file_path": path, "content": content}),
        ),
        (Claude, MockResponse::Edit { path, old, new }) => {
            build_tool_call("Edit", json!({"file_path": path, "old_string": old, "new_string": new}))
        }
        (Gemini, MockResponse::Edit { path, old, new }) => build_tool_call(
            "replace",
            json!({"file_path": path, "old_string": old, "new_string": new, "instruction": "Edit"}),
        ),
    };
    let events = match request.client {
        Claude => build_anthropic_events(output, &request.body["model"], sequence_number),
        Codex => build_openai_events(output, sequence_number),
        Gemini => vec![build_gemini_event(output)],
        Copilot | Pi | Qwen | OpenCode => build_chat_chunks(output, &request.body["model"], sequence_number),
    };
    let format_event = |event: &Value| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    Some(create_response(200, "text/event-stream", events.iter().map(format_event).collect()))
}

fn build_anthropic_events(output: ModelOutput, model: &Value, sequence_number: usize) -> Vec<Value> {
    let (block, delta, stop_reason) = match output {
        ModelOutput::Text(text) => {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}), "end_turn")
        }
        ModelOutput::ToolCall(name, input) => (
            json!({"type": "tool_use", "id": format!("toolu_{sequence_number}"), "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
    };
    let message = json!({
        "id": format!("msg_{sequence_number}"), "type": "message", "role": "assistant", "model": model, "content": [],
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 0},
    });
    let usage = json!({"output_tokens": OUTPUT_TOKENS});
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

fn build_openai_events(output: ModelOutput, sequence_number: usize) -> Vec<Value> {
    let item = match output {
        ModelOutput::Text(text) => json!({
            "type": "message", "id": format!("msg_{sequence_number}"), "role": "assistant",
            "content": [{"type": "output_text", "text": text}],
        }),
        // Codex's default models call every tool through a JavaScript `exec` call.
        ModelOutput::ToolCall(name, input) => {
            let options = json!({"yield_time_ms": 2 * CODEX_YIELD_TIMEOUT_MILLIS});
            let script = format!("// @exec: {options}\ntext(await tools.{name}({input}))");
            json!({"type": "custom_tool_call", "call_id": format!("call_{sequence_number}"), "name": "exec", "input": script})
        }
    };
    let id = format!("resp_{sequence_number}");
    let total_tokens = INPUT_TOKENS + OUTPUT_TOKENS;
    let usage =
        json!({"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": total_tokens});
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]
}

fn build_chat_chunks(output: ModelOutput, model: &Value, sequence_number: usize) -> Vec<Value> {
    let (delta, finish_reason) = match output {
        ModelOutput::Text(text) => (json!({"role": "assistant", "content": text}), "stop"),
        ModelOutput::ToolCall(name, input) => {
            let call = json!({
                "index": 0, "id": format!("call_{sequence_number}"), "type": "function",
                "function": {"name": name, "arguments": input.to_string()},
            });
            (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
        }
    };
    let build_chunk = |delta: Value, finish_reason: Option<&str>, usage: Value| {
        json!({
            "id": format!("chat_{sequence_number}"), "object": "chat.completion.chunk", "created": 0,
            "model": model, "usage": usage,
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}],
        })
    };
    let usage = json!({
        "prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    vec![build_chunk(delta, None, Value::Null), build_chunk(json!({}), Some(finish_reason), usage)]
}

fn build_gemini_event(output: ModelOutput) -> Value {
    let part = match output {
        ModelOutput::Text(text) => json!({"text": text}),
        ModelOutput::ToolCall(name, input) => json!({"functionCall": {"name": name, "args": input}}),
    };
    json!({
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS},
    })
}

fn create_json_response(status: u16, body: &Value) -> Response {
    create_response(status, "application/json", body.to_string())
}

fn create_response(status: u16, content_type: &str, body: String) -> Response {
    Response::from_data(body)
        .with_status_code(status)
        .with_header(create_header("content-type", content_type))
}

fn create_header(name: &str, value: &str) -> Header {
    Header::from_bytes(name, value).expect("`name` and `value` must be ASCII")
}
