//! Tests the selection of a default reviewer.

use gate_core::config::ReviewerKind::{Claude, Codex, Gemini};
use gate_hosts::models::select_reviewer;
use gate_testkit::clients::{ClientKind, run_with_clients};
use gate_testkit::mock::ModelRole;

#[test]
fn selection_prefers_other_logged_in_client() {
    run_with_clients(|clients| {
        assert_eq!(
            [Some(Claude), Some(Codex), None].map(select_reviewer),
            [Some(Codex), Some(Claude), Some(Codex)]
        );
        clients.log_out_client(ClientKind::Codex);
        assert_eq!(select_reviewer(Some(Claude)), Some(Gemini));
        clients.log_out_client(ClientKind::Gemini);
        assert_eq!(select_reviewer(Some(Claude)), Some(gate_core::config::ReviewerKind::Copilot));
        clients.uninstall_program("copilot");
        assert_eq!(select_reviewer(Some(Claude)), Some(gate_core::config::ReviewerKind::Pi));
        clients.log_out_client(ClientKind::Pi);
        assert_eq!(select_reviewer(Some(Claude)), Some(Claude));
        clients.log_out_client(ClientKind::Claude);
        assert_eq!([Some(Codex), None].map(select_reviewer), [Some(Codex), None]);
        clients.uninstall_program("codex");
        assert_eq!(select_reviewer(Some(Codex)), None);
        assert!(clients.mock.get_requests(ModelRole::Builder).is_empty());
    });
}
