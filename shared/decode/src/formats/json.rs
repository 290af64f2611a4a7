//! An object, an array of buffered objects, or a bare scalar.

use culvert_model::{Reject, RejectCode};

use crate::context::Context;
use crate::draft::Draft;
use crate::findings::Findings;
use crate::json::{self, Json};
use crate::{fields, number};

pub(crate) fn read(context: &Context<'_>, findings: &mut Findings<'_>) -> Result<(), Reject> {
    let text = json::text(context.message.payload)?;
    // Plain-text devices send `3,61`, `+4` and `ON` with no quotes.
    if !text.starts_with(['{', '[']) && (is_switch_word(&text) || number::decimal(&text).is_some())
    {
        return json::parse(&text, |tree| read_tree(tree, context, findings))
            .or_else(|_| read_tree(&Json::Text(text.as_ref().into()), context, findings));
    }
    json::parse(&text, |tree| read_tree(tree, context, findings))
}

fn is_switch_word(text: &str) -> bool {
    ["on", "off", "open", "closed", "true", "false"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word))
}

pub(super) fn read_tree(
    tree: &Json<'_>,
    context: &Context<'_>,
    findings: &mut Findings<'_>,
) -> Result<(), Reject> {
    let context = &Context { root: Some(tree), ..*context };
    let Json::Array(entries) = tree else {
        return fields::read_into(tree, Draft::default(), context, findings);
    };
    entries.iter().enumerate().try_for_each(|(index, entry)| match entry {
        Json::Null => Ok(()),
        Json::Object(_) => fields::read_into(entry, Draft::default(), context, findings),
        _ => Err(RejectCode::Ambiguous
            .because(format_args!("entry {index} of the array has no name or time"))),
    })
}
