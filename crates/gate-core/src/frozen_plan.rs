//! Parses a loop's frozen plan with the criteria that the loop was started with.

use gate_text::plan::Plan;

use crate::digest::Digest;
use crate::settings::{LoopSettings, format_goal_section, read_plan};

impl LoopSettings {
    /// Parses the frozen plan `text`. A loop that froze the default criterion keeps it, even if this version
    /// infers criteria from `text`.
    pub fn parse_frozen_plan(&self, text: &str) -> Plan {
        let plan = read_plan(text);
        let has_default_criterion = plan.has_inferred_criteria
            && self.criteria == ["AC-1"]
            && self.goal != Digest::from_content(format_goal_section(&plan));
        if has_default_criterion { Plan { criteria: read_plan("").criteria, ..plan } } else { plan }
    }

    /// Whether `tracker` has the goal section that the loop froze, even if this version parses another goal.
    pub fn has_frozen_goal(&self, tracker: &str) -> bool {
        const SECTION_END: &str = "\n## Progress\n";
        let section = tracker.find("## Goal\n").and_then(|start| {
            let length = tracker[start..].find(SECTION_END)? + SECTION_END.len();
            Some(&tracker[start..start + length])
        });
        section.is_some_and(|section| Digest::from_content(section) == self.goal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn create_settings(plan: &Plan) -> LoopSettings {
        let digest = Digest::from_content("");
        LoopSettings::new(&Config::default(), plan, digest.clone(), digest, String::new())
    }

    #[test]
    fn recognizes_only_the_frozen_goal_section() {
        let plan = read_plan("## Goal\nGreet.\n## Done when\n- It waves\n");
        let tracker = format!("# Tracker\n\n{}\n- AC-1: unmet\n", format_goal_section(&plan));
        let settings = create_settings(&plan);
        assert!(settings.has_frozen_goal(&tracker));
        for edited_text in ["Greet", "waves", "## Progress"] {
            assert!(!settings.has_frozen_goal(&tracker.replace(edited_text, "x")), "{edited_text}");
        }
    }

    #[test]
    fn keeps_the_criteria_that_the_loop_froze() {
        for text in ["# T\n## Verification\n- a\n", "# T\n## Verification\n1. a\n2. b\n"] {
            let (inferred_plan, default_plan) = (read_plan(text), read_plan("# T\n"));
            assert_ne!(inferred_plan.criteria, default_plan.criteria);
            for plan in [inferred_plan, default_plan] {
                assert_eq!(create_settings(&plan).parse_frozen_plan(text).criteria, plan.criteria, "{text}");
            }
        }
    }
}
