//! Finds the tests in a Rust file: items that are compiled only for tests, and the examples in doc comments.
//!
//! A `#[cfg(not(test))]` attribute belongs to the tests too. Without a new one, the original tests reach the
//! implementation instead of a `#[cfg(test)]` item that shadows it.

use std::ops::{Range, RangeInclusive};

use camino::{Utf8Path, Utf8PathBuf};
use gate_core::text::is_listed;
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Attribute, Expr, ExprLit, Item, Lit, Meta, Token};

use super::outline::Outline;
use crate::test_files::commit_tree::{get_parent, resolve_path};

const TEST_ATTRIBUTES: &str = "test rstest test_case bench quickcheck proptest wasm_bindgen_test";
const DOCTEST_TAGS: &str = "rust should_panic no_run compile_fail";

/// A module whose content is in the file `path`, or in `mod.rs` in the directory with the same stem.
pub struct ModuleDeclaration {
    pub path: Utf8PathBuf,
    pub is_test: bool,
}

/// Parses `text` so that spans are byte ranges of `text`, which `syn::parse_file` would shorten by a shebang.
fn parse_file(text: &str) -> Option<syn::File> {
    // The spans of earlier files are no longer used, and their source would stay in memory.
    proc_macro2::extra::invalidate_current_thread_spans();
    match text.strip_prefix("#!").filter(|rest| rest.starts_with('/')) {
        Some(rest) => syn::parse_str(&format!("//{}", rest.replacen('/', " ", 1))).ok(),
        None => syn::parse_str(text).ok(),
    }
}

pub fn add_regions(outline: &mut Outline, text: &str) -> Option<()> {
    let file = parse_file(text)?;
    outline.add_anchor("crate docs", 0);
    add_doctests(outline, "crate docs", &file.attrs);
    add_items(outline, "", &file.items);
    Some(())
}

/// Lists the line numbers of the tests in `text`.
pub fn list_rust_test_lines(text: &str) -> Vec<RangeInclusive<u32>> {
    let mut outline = Outline::new(text);
    add_regions(&mut outline, text);
    let get_line = |offset: usize| text[..offset].matches('\n').count() as u32 + 1;
    outline.list_ranges().map(|range| get_line(range.start)..=get_line(range.end)).collect()
}

/// Lists the out-of-line modules of the file at `path`, and the file itself if it has `#![cfg(test)]`.
pub fn list_module_declarations(path: &Utf8Path, text: &str) -> Vec<ModuleDeclaration> {
    let may_declare = text.contains("mod ") || text.contains("#![cfg");
    let Some(file) = may_declare.then(|| parse_file(text)).flatten() else { return Vec::new() };
    let mut declarations = Vec::new();
    if file.attrs.iter().any(is_test_attribute) {
        declarations.push(ModuleDeclaration { path: path.to_owned(), is_test: true });
    }
    let parent = get_parent(path);
    let is_root = is_listed("mod lib main", path.file_stem().unwrap_or_default());
    let directory = if is_root { parent.to_owned() } else { path.with_extension("") };
    let mut pending = vec![(&file.items, directory, parent.to_owned(), false)];
    while let Some((items, directory, attribute_directory, is_in_test)) = pending.pop() {
        for item in items {
            let Item::Mod(module) = item else { continue };
            let is_test = is_in_test || module.attrs.iter().any(is_test_attribute);
            let child = directory.join(module.ident.to_string().trim_start_matches("r#"));
            if let Some((_, items)) = &module.content {
                pending.push((items, child.clone(), child, is_test));
                continue;
            }
            let explicit_path = module.attrs.iter().find_map(|attribute| get_string_value(attribute, "path"));
            let path = explicit_path.and_then(|path| resolve_path(&attribute_directory, &path));
            declarations
                .push(ModuleDeclaration { path: path.unwrap_or(child.with_extension("rs")), is_test });
        }
    }
    declarations
}

/// `container` is the key of the enclosing module, and the name of the anchor at its end.
fn add_items(outline: &mut Outline, container: &str, items: &[Item]) {
    for item in items {
        let Some(key) = add_item(outline, container, item.to_token_stream(), get_item_name(item)) else {
            continue;
        };
        match item {
            Item::Mod(module) => {
                if let Some((brace, items)) = &module.content {
                    outline.add_anchor(&key, brace.span.close().byte_range().start);
                    add_items(outline, &key, items);
                }
            }
            Item::Impl(block) => {
                outline.add_anchor(&key, block.brace_token.span.close().byte_range().start);
                for member in &block.items {
                    add_item(outline, &key, member.to_token_stream(), None);
                }
            }
            Item::Trait(block) => {
                outline.add_anchor(&key, block.brace_token.span.close().byte_range().start);
                for member in &block.items {
                    add_item(outline, &key, member.to_token_stream(), None);
                }
            }
            _ => {}
        }
    }
}

/// Adds the regions of one item. Returns its key, or `None` if the whole item is a test.
fn add_item(
    outline: &mut Outline,
    container: &str,
    tokens: TokenStream,
    name: Option<String>,
) -> Option<String> {
    let range = tokens.span().byte_range();
    let split_attributes =
        |input: ParseStream| Ok((Attribute::parse_outer(input)?, input.parse::<TokenStream>()?));
    let (attributes, body) = split_attributes.parse2(tokens).ok()?;
    let key = format!("{container}/{}", name.unwrap_or_else(|| derive_item_name(&body)));
    let start_anchor = format!("{container} start");
    outline.add_anchor(&start_anchor, range.start);
    let shadows_assertion = ["assert", "assert_eq", "assert_ne"]
        .iter()
        .any(|name| key.ends_with(&format!("/macro_rules {name}")));
    if attributes.iter().any(is_test_attribute) || has_test_body(&body) || shadows_assertion {
        collect_test_names(outline, &attributes, body);
        // A macro must be defined before its use.
        let defines_macros = key.contains("/macro_rules")
            || attributes.iter().any(|attribute| attribute.path().is_ident("macro_use"));
        outline.add_region(&key, if defines_macros { &start_anchor } else { container }, range);
        return None;
    }
    let attribute_anchor = format!("{key} attributes");
    outline.add_anchor(&attribute_anchor, range.start);
    add_doctests(outline, &attribute_anchor, &attributes);
    for attribute in attributes.iter().filter(|attribute| alters_item_in_tests(attribute)) {
        outline.add_region(&format!("{key} cfg"), &attribute_anchor, attribute.span().byte_range());
    }
    Some(key)
}

fn get_item_name(item: &Item) -> Option<String> {
    match item {
        Item::Impl(block) => {
            let trait_path = block.trait_.as_ref().map(|(path, _)| path);
            Some(format!("impl {} for {}", trait_path.to_token_stream(), block.self_ty.to_token_stream()))
        }
        Item::Use(import) => Some(format!("use {}", import.tree.to_token_stream())),
        _ => None,
    }
}

/// Returns the keyword and the identifier of an item, such as `fn total`, or the name of a macro.
fn derive_item_name(body: &TokenStream) -> String {
    let identifiers = body.clone().into_iter().filter(|token| matches!(token, TokenTree::Ident(_)));
    let words = identifiers.map(|token| token.to_string());
    let words = words.filter(|word| !is_listed("pub const async unsafe extern default mut", word));
    words.take(2).collect::<Vec<_>>().join(" ")
}

/// Whether `body` is a module with `#![cfg(test)]`, or a macro call such as `proptest!` that declares tests.
fn has_test_body(body: &TokenStream) -> bool {
    let tokens: Vec<_> = body.clone().into_iter().collect();
    tokens.windows(2).any(|pair| match pair {
        [TokenTree::Punct(bang), TokenTree::Group(group)] if bang.as_char() == '!' => {
            group.stream().into_iter().any(|token| is_test_marker(&token))
        }
        [TokenTree::Ident(_), TokenTree::Group(group)] => {
            let parse_inner =
                |input: ParseStream| Ok((Attribute::parse_inner(input)?, input.parse::<TokenStream>()?));
            parse_inner
                .parse2(group.stream())
                .is_ok_and(|(attributes, _)| attributes.iter().any(is_test_attribute))
        }
        _ => false,
    })
}

/// Whether `token` is the `[test]` of an attribute.
fn is_test_marker(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == proc_macro2::Delimiter::Bracket
        && syn::parse2::<Meta>(group.stream()).is_ok_and(|meta| is_test_function_attribute(&meta)))
}

fn collect_test_names(outline: &mut Outline, attributes: &[Attribute], body: TokenStream) {
    let mut is_test = attributes.iter().any(|attribute| is_test_function_attribute(&attribute.meta));
    let mut tokens = body.into_iter();
    while let Some(token) = tokens.next() {
        match &token {
            _ if is_test_marker(&token) => is_test = true,
            TokenTree::Group(group) => collect_test_names(outline, &[], group.stream()),
            TokenTree::Ident(keyword) if keyword == "fn" && std::mem::take(&mut is_test) => {
                outline.test_names.extend(tokens.next().map(|name| name.to_string()));
            }
            _ => {}
        }
    }
}

fn is_test_function_attribute(meta: &Meta) -> bool {
    meta.path().segments.last().is_some_and(|segment| is_listed(TEST_ATTRIBUTES, &segment.ident.to_string()))
}

fn is_test_attribute(attribute: &Attribute) -> bool {
    is_test_function_attribute(&attribute.meta) || evaluate_cfg(attribute, false) == Some(false)
}

/// Whether `attribute` excludes its item from tests, or is a `cfg_attr` that applies only to tests.
fn alters_item_in_tests(attribute: &Attribute) -> bool {
    let parse_predicate = |input: ParseStream| Ok((input.parse::<Meta>()?, input.parse::<TokenStream>()?));
    let condition =
        attribute.path().is_ident("cfg_attr").then(|| attribute.parse_args_with(parse_predicate).ok());
    evaluate_cfg(attribute, true) == Some(false)
        || condition
            .flatten()
            .is_some_and(|(predicate, _)| evaluate_predicate(&predicate, false) == Some(false))
}

/// Returns the value of a `cfg` attribute, or `None` if it depends on more than `is_test`.
fn evaluate_cfg(attribute: &Attribute, is_test: bool) -> Option<bool> {
    let predicate: Meta = attribute.path().is_ident("cfg").then(|| attribute.parse_args().ok())??;
    let value = evaluate_predicate(&predicate, is_test);
    // A predicate such as `any()` is false in every build, so it says nothing about tests.
    value.filter(|_| value != evaluate_predicate(&predicate, !is_test))
}

fn evaluate_predicate(predicate: &Meta, is_test: bool) -> Option<bool> {
    let Meta::List(list) = predicate else {
        return (predicate.path().is_ident("test") || predicate.path().is_ident("doctest"))
            .then_some(is_test);
    };
    let operands = list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated).ok()?;
    let values: Vec<_> = operands.iter().map(|operand| evaluate_predicate(operand, is_test)).collect();
    let deciding_value = match list.path.get_ident()?.to_string().as_str() {
        "not" => return values.first()?.map(|value| !value),
        operator => operator == "any",
    };
    if values.contains(&Some(deciding_value)) {
        Some(deciding_value)
    } else {
        (!values.contains(&None)).then_some(!deciding_value)
    }
}

fn get_string_value(attribute: &Attribute, name: &str) -> Option<String> {
    match &attribute.meta.require_name_value().ok().filter(|pair| pair.path.is_ident(name))?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(value), .. }) => Some(value.value()),
        _ => None,
    }
}

/// Adds each fenced block of Rust code in the doc comments among `attributes`.
fn add_doctests(outline: &mut Outline, anchor: &str, attributes: &[Attribute]) {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    // The offset of the open fence, and whether its block is a doctest.
    let mut open_fence: Option<(usize, bool)> = None;
    for attribute in attributes {
        let Some(text) = get_string_value(attribute, "doc") else { continue };
        let span = attribute.span().byte_range();
        for tags in text.lines().filter_map(|line| line.trim_start_matches([' ', '*']).strip_prefix("```")) {
            match open_fence.take() {
                None => {
                    let mut tags = tags.split([',', ' ', '`', '\r']).filter(|tag| !tag.is_empty());
                    let is_doctest =
                        tags.all(|tag| is_listed(DOCTEST_TAGS, tag) || tag.starts_with("edition"));
                    open_fence = Some((span.start, is_doctest));
                }
                // One block comment may contain several examples.
                Some((start, true)) if ranges.last().is_none_or(|last| last.end <= start) => {
                    ranges.push(start..span.end);
                }
                Some(_) => {}
            }
        }
    }
    for range in ranges {
        outline.add_region(&format!("{anchor} example"), anchor, range);
    }
}
