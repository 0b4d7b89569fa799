//! Streams the elements of an XML report, in bounded memory.

use std::io::{self, BufRead};

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

/// The limit for one tag or CDATA section, each of which is buffered in full.
const MAX_ELEMENT_BYTES: u64 = 64 << 20;
const MAX_DEPTH: usize = 128;

pub trait ElementHandler {
    fn open_element(&mut self, tag: &BytesStart) -> quick_xml::Result<()>;
    fn close_element(&mut self, _name: &str) {}
}

/// Returns the value of the attribute `name`, which is empty if `tag` has none.
pub fn get_attribute(tag: &BytesStart, name: &str) -> quick_xml::Result<String> {
    let Some(attribute) = tag.try_get_attribute(name)? else { return Ok(String::new()) };
    Ok(attribute.normalized_value(XmlVersion::Implicit1_0)?.into_owned())
}

/// Passes each element of `input` to `handler`. An error completes the sentence "the report ...".
pub fn parse_document(input: impl BufRead, handler: &mut impl ElementHandler) -> Result<(), &'static str> {
    const MALFORMED: &str = "is not well-formed XML in UTF-8";
    let mut reader = Reader::from_reader(input.take(0));
    reader.config_mut().expand_empty_elements = true;
    let (mut buffer, mut depth, mut has_element) = (Vec::new(), 0_usize, false);
    loop {
        skip_text(reader.get_mut().get_mut()).map_err(|_| "cannot be read")?;
        reader.get_mut().set_limit(MAX_ELEMENT_BYTES);
        buffer.clear();
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Start(_)) if depth == MAX_DEPTH => {
                return Err("nests elements beyond the limit of 128 levels");
            }
            Ok(Event::Start(tag)) => {
                (depth, has_element) = (depth + 1, true);
                handler.open_element(&tag).map_err(|_| MALFORMED)?;
            }
            Ok(Event::End(tag)) => {
                depth = depth.saturating_sub(1);
                handler.close_element(tag.local_name().as_ref());
            }
            Ok(Event::Eof) if depth > 0 => return Err("is truncated"),
            Ok(Event::Eof) => return if has_element { Ok(()) } else { Err("has no XML element") },
            Ok(_) => {}
            Err(_) if reader.get_ref().limit() == 0 => return Err("has an element over the limit of 64 MiB"),
            Err(_) if reader.get_mut().fill_buf().is_ok_and(<[u8]>::is_empty) && depth > 0 => {
                return Err("is truncated, or is not well-formed XML");
            }
            Err(_) => return Err(MALFORMED),
        }
    }
}

/// Skips to the next tag. Text nodes are captured output, which may have any length and encoding.
fn skip_text(input: &mut impl BufRead) -> io::Result<()> {
    loop {
        let bytes = input.fill_buf()?;
        match bytes.iter().position(|&byte| byte == b'<').unwrap_or(bytes.len()) {
            0 => return Ok(()),
            length => input.consume(length),
        }
    }
}
