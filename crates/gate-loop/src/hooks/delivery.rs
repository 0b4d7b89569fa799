//! Identifies the event that this process received, so that an event with several hooks gets one answer.

use std::sync::OnceLock;

use gate_core::digest::Digest;
use gate_core::hook::HookInput;
use gate_core::settings::GuardedFileRole;
use gate_core::state::LoopState;
use gate_hosts::{Hook, Host};
use gate_wiring::plugin::record_plugin_session;

use crate::Worktree;
use crate::guarded_files::is_file_altered;
use crate::hook_settings::get_worktree_paths;

/// A hook process receives exactly one event.
static DELIVERY: OnceLock<EventDelivery> = OnceLock::new();

pub struct EventDelivery {
    pub caller: Host,
    pub hook: Hook,
    pub payload: &'static [u8],
    /// The value of `--host`, which differs from `caller` if one client runs another's hooks.
    pub wired_host: Host,
    pub is_plugin: bool,
}

pub fn set_delivery(delivery: EventDelivery) {
    // A harness calls each hook once.
    if delivery.caller != Host::Generic {
        let _ = DELIVERY.set(delivery);
    }
}

/// Returns whether a hook with other arguments has received this event, and so answers it. The first call
/// writes to the store of `worktree`, so it must not be made for an allowed tool call.
pub fn is_answered_elsewhere(worktree: &Worktree) -> bool {
    static IS_DUPLICATE: OnceLock<bool> = OnceLock::new();
    let Some(EventDelivery { caller, hook, payload, wired_host, is_plugin }) = DELIVERY.get() else {
        return false;
    };
    *IS_DUPLICATE.get_or_init(|| {
        let event_id = format!("{caller}:{hook:?}:{}", Digest::from_content(payload).as_str());
        let registration = format!("{wired_host}{}", if *is_plugin { ":plugin" } else { "" });
        // If the store is not writable, every hook answers.
        worktree.store.record_event_delivery(&event_id, &registration).unwrap_or(false)
            // An altered command may discard the other hook's reply.
            && !worktree.store.load_active_state().is_ok_and(|state| is_wiring_altered(worktree, &state))
    })
}

pub fn is_wiring_altered(worktree: &Worktree, state: &LoopState) -> bool {
    let mut files = state.local.guarded_files.iter();
    files.any(|file| file.role == GuardedFileRole::Wiring && is_file_altered(worktree, file))
}

/// Returns whether another hook runs the slash command in `input`. If the plugin's hook runs it, records
/// that the session needs no installed hooks.
pub fn defers_slash_command(input: &HookInput, is_plugin: bool) -> bool {
    let Ok(worktree) = Worktree::find_enclosing(&input.cwd) else { return false };
    let is_duplicate = is_answered_elsewhere(&worktree);
    if is_plugin && !is_duplicate {
        // If this write fails, the store is unwritable too, which `start` reports.
        let _ = record_plugin_session(
            &get_worktree_paths(&worktree),
            &Digest::compute_short_hash(&input.session),
        );
    }
    is_duplicate
}
