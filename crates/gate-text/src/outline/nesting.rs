//! Computes the outline's hierarchy: the rank of each label and the end index of each subtree.

use super::{BLOCK_RANK, CONTAINER_RANK, LABEL_RANK, LineKind, OUTER_LABEL_RANK, OutlineLine};

/// Changes text lines that act as headings to `LineKind::Label`, and ranks them as inner or outer labels.
pub fn assign_label_ranks(lines: &mut [OutlineLine]) {
    for line in lines.iter_mut().filter(|line| line.kind == LineKind::Text) {
        let Some((label, value)) = line.split_label() else { continue };
        let is_short = label.split_whitespace().count() <= 4;
        // An unindented label directly below a list is not a continuation of the last item.
        let is_outside_lists = line.rank == BLOCK_RANK || (line.is_unindented && is_short);
        if is_outside_lists
            && (is_short || line.emphasis_length > 0 || (value.is_empty() && !line.is_continuation))
        {
            (line.kind, line.rank) = (LineKind::Label, LABEL_RANK);
        }
    }
    // If outer and inner labels differ in emphasis, a later label with the outer style is also an outer
    // label.
    let mut outer_is_bold = None;
    for index in 0..lines.len() {
        let (line, next) = (&lines[index], lines.get(index + 1).filter(|next| next.rank == LABEL_RANK));
        let is_bold = line.emphasis_length > 0;
        match (line.kind, next) {
            _ if line.rank <= CONTAINER_RANK || line.kind == LineKind::Rule => outer_is_bold = None,
            (LineKind::Label, _) if outer_is_bold == Some(!is_bold) => {}
            (LineKind::Label, Some(inner)) if line.get_value().is_empty() => {
                outer_is_bold = Some(is_bold).filter(|_| is_bold != (inner.emphasis_length > 0));
                lines[index].rank = OUTER_LABEL_RANK;
            }
            (LineKind::Label, _) if outer_is_bold.take().is_some() => lines[index].rank = OUTER_LABEL_RANK,
            _ => {}
        }
    }
}

pub fn compute_subtree_ends(lines: &mut [OutlineLine]) {
    /// Containers nested deeper than this are treated as labels, which keeps parsing time linear.
    const MAX_CONTAINER_DEPTH: usize = 16;
    // Each entry is the index of a line whose subtree is open, and the highest rank that closes it.
    let mut stack: Vec<(usize, usize)> = Vec::new();
    let mut follows_list = false;
    for index in 0..lines.len() {
        let line = &lines[index];
        // A label's subtree includes the list below it, but not a paragraph after that list.
        let ends_label = follows_list && line.kind == LineKind::Text && line.rank == BLOCK_RANK;
        let mut rank = if ends_label { LABEL_RANK } else { line.rank };
        follows_list = line.is_item_or_row() || line.rank > BLOCK_RANK;
        let has_subtree = line.is_section_title() || line.kind == LineKind::Item;
        while let Some((closed_index, _)) = stack.pop_if(|(_, closing_rank)| *closing_rank >= rank) {
            lines[closed_index].end = index;
        }
        if lines[index].is_container_title() && stack.len() < MAX_CONTAINER_DEPTH {
            // A container ends only at its closing rule or at the end of its parent.
            rank = stack.last().map_or(0, |(_, closing_rank)| *closing_rank);
        } else if rank == CONTAINER_RANK && !has_subtree {
            let container_position = stack
                .iter()
                .rposition(|(open_index, _)| lines[*open_index].is_container_title())
                .unwrap_or(stack.len());
            stack
                .drain(container_position..)
                .for_each(|(closed_index, _)| lines[closed_index].end = index + 1);
        }
        lines[index].end = if has_subtree { lines.len() } else { index + 1 };
        stack.extend(has_subtree.then_some((index, rank)));
    }
}
