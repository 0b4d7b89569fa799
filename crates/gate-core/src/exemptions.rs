//! The properties of a loop for which `verify` refuses its record by default.

use crate::evidence::{ExceptionSource, TestException};
use crate::state::LoopState;
use crate::user_action::format_author;

pub const ALLOW_WAIVERS_OPTION: &str = "--allow-waivers";
pub const ALLOW_UNREVIEWED_OPTION: &str = "--allow-unreviewed";
pub const ALLOW_NO_CHECKS_OPTION: &str = "--allow-no-checks";

pub struct Exemption {
    pub reason: String,
    /// The option of `verify` that accepts the exemption.
    pub option: &'static str,
}

pub fn list_exemptions(state: &LoopState) -> Vec<Exemption> {
    let settings = &state.settings;
    let waivers = state.waivers.chunk_by(|previous, next| previous.author == next.author).map(|waivers| {
        let ids: Vec<_> = waivers.iter().map(|waiver| waiver.id.as_str()).collect();
        let reason = format!("{} waived {}", format_author(waivers[0].author.as_deref()), ids.join(", "));
        Exemption { reason, option: ALLOW_WAIVERS_OPTION }
    });
    let conditions = [
        (settings.allow_failing, "it was started with --allow-failing", ALLOW_WAIVERS_OPTION),
        (settings.reviewer.is_none(), "it had no reviewer", ALLOW_UNREVIEWED_OPTION),
        (settings.find_first_gating_check().is_none(), "it had no gating check", ALLOW_NO_CHECKS_OPTION),
    ];
    let applicable = conditions.into_iter().filter(|(applies, ..)| *applies);
    waivers.chain(applicable.map(|(_, reason, option)| Exemption { reason: reason.into(), option })).collect()
}

impl TestException {
    /// Returns whether the user allowed a failing test to change, which `verify` treats as a waiver.
    pub fn counts_as_waiver(&self) -> bool {
        self.unfixed && matches!(self.allowed_by, ExceptionSource::AllowTestChanges | ExceptionSource::Plan)
    }
}
