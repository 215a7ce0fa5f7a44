//! Formatting text for display. Names and compiler output come from users, so they are cleaned of anything that a
//! terminal, a CI system or a report would interpret.

use itertools::Itertools;
use regex::Regex;
use std::{borrow::Cow, sync::LazyLock};

/// Control characters, the characters that reorder text on a screen, and the two others that XML forbids.
fn is_unsafe(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// Writes the folder of each toolkit that `matrix` installed as `$TOOLKIT`.
pub fn with_short_paths(text: &str) -> Cow<'_, str> {
    static TOOLKIT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"/[^\s"'=]*/matrix-v1/(?:conda|unpacked)/[0-9a-f]{16}(?:/bin/\.\.)?(?:/targets/x86_64-linux)?"#)
            .unwrap()
    });
    TOOLKIT.replace_all(text, "$$TOOLKIT")
}

/// The text without escape codes and control characters. Line feeds and tabs stay.
pub fn plain_text(text: &str) -> String {
    plain(text).into_owned()
}

/// Like `plain_text`, but borrows a text that needs no change.
pub fn plain(text: &str) -> Cow<'_, str> {
    // A terminal's own parser would drop tabs, and let one unclosed sequence swallow the rest of a log.
    static ESCAPE_CODE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[()][0-~])").unwrap());
    if !text.contains(is_unsafe) {
        return text.into();
    }
    ESCAPE_CODE.replace_all(text, "").replace("\r\n", "\n").replace('\r', "\n").replace(is_unsafe, "").into()
}

/// The text without the password or token of any address in it.
pub fn redact(text: &str) -> String {
    static USER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"://[^/\s]+@").unwrap());
    // A private conda channel has its token in its path.
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(://\S*?/t/)[^/\s]+").unwrap());
    TOKEN.replace_all(&USER.replace_all(text, "://"), "$1***").into_owned()
}

/// An error with its causes and without credentials, so that it can be stored.
pub fn describe(error: &anyhow::Error) -> String {
    redact(&format!("{error:#}"))
}

/// The text without credentials, escape codes or lines that a CI system would run as commands.
pub fn for_display(text: &str) -> String {
    redact(&plain(text)).split('\n').map(|line| escape_ci_command(line.to_owned())).join("\n")
}

/// Plain text on one line.
pub fn one_line(text: &str) -> String {
    plain(text).trim().lines().map(str::trim).filter(|line| !line.is_empty()).join(" ").replace('\t', " ")
}

/// One line, short enough for a summary.
pub fn brief(text: &str) -> String {
    const MAX_BYTES: usize = 600;
    clip(&one_line(text), MAX_BYTES).into_owned()
}

/// At most `bytes` of the text, ending in an ellipsis if any was cut.
pub fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    match bytes.checked_sub('…'.len_utf8()) {
        Some(kept) => format!("{}…", &text[..text.floor_char_boundary(kept)]).into(),
        None => "".into(),
    }
}

/// `1 cell`, `2 cells`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `a, b and 3 more`.
pub fn some_of(names: &[impl AsRef<str>], shown: usize) -> String {
    let first = names.iter().take(shown).map(AsRef::as_ref).join(", ");
    if names.len() > shown { format!("{first} and {} more", names.len() - shown) } else { first }
}

/// Escapes a line that GitHub Actions would run as a workflow command: one that begins with `::` or contains `##[`.
pub fn escape_ci_command(line: String) -> String {
    let line = line.replace("##[", "##\\[");
    if line.trim_start().starts_with("::") { line.replacen("::", "\\::", 1) } else { line }
}

/// Quotes a word for the shell, if it needs quoting.
pub fn quote(word: &str) -> String {
    // shlex also quotes `=` and `,`, which would make every nvcc line hard to read.
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-+=,./:@%".contains(c)) {
        return word.to_owned();
    }
    shlex::Quoter::new().allow_nul(true).quote(word).unwrap_or_default().into_owned()
}

pub fn shell_line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quote(word.as_ref())).join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn addresses_lose_their_secrets_and_paths_stay() {
        let shown = super::for_display(
            "http://me:p@ss@proxy:3128 https://host/t/ab-123/conda-forge /home/t/projects\n::error::x",
        );
        assert_eq!(shown, "http://proxy:3128 https://host/t/***/conda-forge /home/t/projects\n\\::error::x");
    }
}
