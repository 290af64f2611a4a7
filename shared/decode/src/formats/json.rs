//! An object, an array of buffered objects, or a bare scalar.

use culvert_model::{Reject, RejectCode};

use crate::draft::{Context, Draft, Drafts};
use crate::fields;
use crate::json::{self, Json};

pub(super) fn read(context: &Context<'_>, drafts: &mut Drafts) -> Result<(), Reject> {
    let text = json::text(context.message.payload)?;
    // Plain-text devices send `3,61` and `ON` with no quotes.
    let bare = Json::Text(text.as_ref().into());
    if is_switch_word(&text) || (text.contains(',') && crate::number::decimal(&text).is_some()) {
        return read_tree(&bare, context, drafts);
    }
    json::parse(&text, |tree| read_tree(tree, context, drafts))
}

fn is_switch_word(text: &str) -> bool {
    ["on", "off", "open", "closed"].iter().any(|word| text.eq_ignore_ascii_case(word))
}

pub(super) fn read_tree(
    tree: &Json<'_>,
    context: &Context<'_>,
    drafts: &mut Drafts,
) -> Result<(), Reject> {
    match tree {
        Json::Object(_) => fields::read(tree, Draft::default(), context, drafts),
        Json::Array(entries) => {
            entries.iter().enumerate().try_for_each(|(index, entry)| match entry {
                Json::Object(_) | Json::Null => read_tree(entry, context, drafts),
                _ => Err(RejectCode::Ambiguous
                    .because(format_args!("entry {index} of the array has no name or time"))),
            })
        }
        scalar => {
            let mut draft = Draft::default();
            if let Some(value) = fields::scalar(scalar) {
                draft.add("value".into(), value)?;
            }
            drafts.push(draft)
        }
    }
}
