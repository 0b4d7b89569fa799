//! The typed id of each gate.

macro_rules! define_gate_ids {
    ($($variant:ident = $text:literal,)*) => {
        /// Identifies one gate of the catalog. Ids are public, and are never reused.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
        pub enum GateId {
            $(#[serde(rename = $text)] $variant,)*
        }

        impl GateId {
            /// Every id, in the order of the catalog.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }
    };
}

define_gate_ids! {
    State01 = "STATE-01", State02 = "STATE-02", State03 = "STATE-03", State04 = "STATE-04",
    State05 = "STATE-05", State06 = "STATE-06", State07 = "STATE-07", State08 = "STATE-08",
    State09 = "STATE-09", State10 = "STATE-10", State11 = "STATE-11", State12 = "STATE-12",
    Plan01 = "PLAN-01", Plan02 = "PLAN-02", Plan03 = "PLAN-03", Plan04 = "PLAN-04",
    Plan05 = "PLAN-05", Plan06 = "PLAN-06", Plan07 = "PLAN-07", Plan08 = "PLAN-08",
    Plan09 = "PLAN-09", Plan10 = "PLAN-10", Plan11 = "PLAN-11",
    Round01 = "ROUND-01", Round02 = "ROUND-02", Round03 = "ROUND-03", Round04 = "ROUND-04",
    Round05 = "ROUND-05", Round06 = "ROUND-06", Round07 = "ROUND-07", Round08 = "ROUND-08",
    Round09 = "ROUND-09", Round10 = "ROUND-10",
    Git01 = "GIT-01", Git02 = "GIT-02", Git03 = "GIT-03", Git04 = "GIT-04",
    Git05 = "GIT-05", Git06 = "GIT-06", Git07 = "GIT-07", Git08 = "GIT-08",
    Git09 = "GIT-09",
    Review01 = "REVIEW-01", Review02 = "REVIEW-02", Review03 = "REVIEW-03", Review04 = "REVIEW-04",
    Review05 = "REVIEW-05", Review06 = "REVIEW-06", Review07 = "REVIEW-07",
    Session01 = "SESSION-01", Session02 = "SESSION-02", Session03 = "SESSION-03", Session04 = "SESSION-04",
    Session05 = "SESSION-05", Session06 = "SESSION-06",
    Artifact01 = "ARTIFACT-01", Artifact02 = "ARTIFACT-02", Artifact03 = "ARTIFACT-03", Artifact04 = "ARTIFACT-04",
    Artifact05 = "ARTIFACT-05",
    Lesson01 = "LESSON-01", Lesson02 = "LESSON-02", Lesson03 = "LESSON-03", Lesson04 = "LESSON-04",
    Lesson05 = "LESSON-05",
    Env01 = "ENV-01", Env02 = "ENV-02", Env03 = "ENV-03", Env04 = "ENV-04",
    Done01 = "DONE-01", Done02 = "DONE-02", Done03 = "DONE-03",
    Oracle01 = "ORACLE-01", Oracle02 = "ORACLE-02", Oracle03 = "ORACLE-03", Oracle04 = "ORACLE-04",
    Oracle05 = "ORACLE-05", Oracle06 = "ORACLE-06", Oracle07 = "ORACLE-07", Oracle08 = "ORACLE-08",
    Oracle09 = "ORACLE-09", Oracle10 = "ORACLE-10", Oracle11 = "ORACLE-11", Oracle12 = "ORACLE-12",
    Oracle13 = "ORACLE-13", Oracle14 = "ORACLE-14", Oracle15 = "ORACLE-15",
}

impl std::fmt::Display for GateId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(self.as_str())
    }
}
