//! Finds the runner settings in `pom.xml` and in MSBuild projects.

use gate_core::text::is_listed;
use quick_xml::Reader;
use quick_xml::events::Event;

use super::outline::Outline;

const SETTING_ELEMENTS: &str = "skipTests skipITs test groups excludedGroups testFailureIgnore argLine \
    testSourceDirectory testResources IsTestProject VSTestTestCaseFilter RunSettingsFilePath";
const RUNNER_PLUGINS: [&str; 2] = ["maven-surefire-plugin", "maven-failsafe-plugin"];

pub fn add_regions(outline: &mut Outline, text: &str) -> Option<()> {
    let (mut reader, mut path) = (Reader::from_str(text), Vec::<String>::new());
    loop {
        let start = reader.buffer_position() as usize;
        match reader.read_event().ok()? {
            Event::Start(element) => {
                let name = element.local_name().as_ref().to_owned();
                let mut lookahead = reader.clone();
                let is_setting = is_listed(SETTING_ELEMENTS, &name)
                    || name.starts_with("maven.test.")
                    || name.starts_with("surefire.");
                if is_setting || name == "plugin" {
                    lookahead.read_to_end(element.name()).ok()?;
                }
                let range = start..lookahead.buffer_position() as usize;
                let plugin = RUNNER_PLUGINS.into_iter().find(|plugin| text[range.clone()].contains(plugin));
                if is_setting || plugin.is_some() {
                    let parent = path.join("/");
                    outline.add_region(&format!("{parent}/{}", plugin.unwrap_or(&name)), &parent, range);
                    reader = lookahead;
                } else {
                    path.push(name);
                }
            }
            Event::End(_) => {
                outline.add_anchor(&path.join("/"), start);
                path.pop();
            }
            Event::Eof => return path.is_empty().then_some(()),
            _ => {}
        }
    }
}
