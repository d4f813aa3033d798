//! `bobbin produce` and `bobbin consume`: one record to a line, as plain bytes or as JSON.

pub mod consume;
mod json;
pub mod produce;

/// Takes `\t` for a tab, which is hard to type in a shell.
fn parse_separator(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || text.contains('\n') {
        Err("it must be some text on one line")
    } else {
        Ok(text.replace("\\t", "\t"))
    }
}
