//! Reads a log: removes colours and line prefixes, and finds the error messages in it.

use super::pattern::pattern;
use crate::record::SourceMessage;
use itertools::Itertools;
use std::borrow::Cow;

/// How many lines after an error may belong to it.
const MESSAGE_LINES: usize = 14;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Command,
    /// Source code that a compiler quotes, or the caret below it. Its words are not the compiler's.
    Quote,
    /// An error from a compiler, assembler or linker.
    Error,
    Other,
}

struct Line<'a> {
    text: Cow<'a, str>,
    kind: Kind,
}

/// The lines of a log, each classified as a command, quoted source, an error or other output.
pub struct Log<'a> {
    lines: Vec<Line<'a>>,
}

/// An error from a build tool.
pub struct BuildError {
    pub line: usize,
    /// Whether it is the first error of its tool's run. Later errors often only follow from the first.
    pub is_first_of_tool: bool,
}

impl<'a> Log<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut lines: Vec<Line> = Vec::new();
        let texts = text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r')).map(plain);
        for text in without_cmake_wrapping(texts) {
            let kind = kind_of(&text);
            // nvcc's front end quotes source without a margin, so only the caret on the next line identifies it.
            if is_caret(&text)
                && let Some(above) = lines.last_mut().filter(|above| !has_location(&above.text))
            {
                above.kind = Kind::Quote;
            }
            lines.push(Line { text, kind });
        }
        Self { lines }
    }

    pub fn line(&self, index: usize) -> &str {
        &self.lines[index].text
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().map(|line| &*line.text)
    }

    /// The output of tools and programs, with the index of each line. Commands and quoted source are left out.
    pub fn output(&self) -> impl Iterator<Item = (usize, &str)> {
        let is_output = |(_, line): &(usize, &Line)| matches!(line.kind, Kind::Error | Kind::Other);
        self.lines.iter().enumerate().filter(is_output).map(|(index, line)| (index, &*line.text))
    }

    pub fn build_errors(&self) -> impl Iterator<Item = BuildError> {
        let ends_tool = pattern!(
            r"errors? (?:detected in|generated)|compilation terminated|Compilation terminated|aborted due to errors",
            r"|ld returned|\*\*\* |FAILED: |nvcc fatal|nvlink fatal|\] (?:Building|Linking) ",
        );
        let mut within_tool = false;
        self.lines.iter().enumerate().filter_map(move |(index, line)| {
            let error =
                (line.kind == Kind::Error).then_some(BuildError { line: index, is_first_of_tool: !within_tool });
            within_tool =
                (within_tool || error.is_some()) && line.kind != Kind::Command && !ends_tool.is_match(&line.text);
            error
        })
    }

    /// The command that `matrix` ran last before this line.
    pub fn command_before(&self, index: usize) -> Option<&str> {
        self.lines[..index].iter().rfind(|line| line.kind == Kind::Command).map(|line| &*line.text)
    }

    /// The error at `index`, or the next one if that says more. When a function's first parameter has an unknown type,
    /// the compiler first reports a variable of type void, and only then names the type.
    pub fn most_informative_error(&self, index: usize) -> usize {
        if !pattern!(r#"incomplete type (?:"void" )?is not allowed|declared void"#).is_match(self.line(index)) {
            return index;
        }
        let next = (index + 1..self.lines.len()).take(MESSAGE_LINES).find(|&next| self.lines[next].kind == Kind::Error);
        let location = |index| source_location(self.line(index));
        let names_the_type = |&next: &usize| {
            location(next) == location(index)
                && pattern!("is undefined|not declared|has no member").is_match(self.line(next))
        };
        next.filter(names_the_type).unwrap_or(index)
    }

    /// The qualified name above the caret of an error that does not say which name it means.
    pub fn pointed_at(&self, index: usize) -> Option<&str> {
        let (source, caret) = (&self.lines.get(index + 1)?.text, &self.lines.get(index + 2)?.text);
        if !is_caret(caret) {
            return None;
        }
        let column = caret.rfind('^')?;
        let before = source.get(..column)?.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "_:".contains(c));
        pattern!(r"\A(?:::)?((?:cuda::std::|nvcuda::)?\w+(?:::\w+)?)").all(&source[before.len()..]).next()
    }

    /// A message as one line, with temporary names made the same from run to run.
    pub fn summary(&self, index: usize) -> String {
        let line = without_prefix(self.line(index));
        // "CMake Error at FILE:LINE (message):" says nothing without what follows.
        let line = if line.starts_with("CMake Error") && line.ends_with(':') {
            self.message(index).split(". ").next().unwrap_or(line).to_owned()
        } else {
            line.to_owned()
        };
        let line = pattern!(r"(?:/[^\s'`:]*/)?tmpxft_[0-9a-f]+_[0-9a-f]+").replace_all(&line, "tmpxft_0000");
        pattern!(r"(?:/[^\s'`:]*)/cc[A-Za-z0-9]{6}\.").replace_all(&line, "ccXXXXXX.")
    }

    /// The source line that a message quotes, and the line with the caret.
    pub fn quoted_source(&self, index: usize) -> Option<String> {
        const MAX_BYTES: usize = 300;
        let [source, caret] = self.lines.get(index + 1..index + 3)? else { return None };
        let has_caret = pattern!(r"^[\s|~]*\^[\s~]*$").is_match(&caret.text);
        (has_caret && source.text.len() <= MAX_BYTES).then(|| format!("{}\n{}", source.text, caret.text))
    }

    pub fn source_message(&self, index: usize) -> SourceMessage {
        let message = self.summary(index);
        let (file, line) = source_location(&message).unzip();
        SourceMessage { file, line, message }
    }

    /// A line joined with the quoted source and notes that follow it. They are joined because CMake wraps the output
    /// that it passes on.
    pub fn message(&self, index: usize) -> String {
        let continues = |line: &&Line| matches!(line.kind, Kind::Quote | Kind::Other) && !is_warning(&line.text);
        let rest = self.lines[index + 1..].iter().take(MESSAGE_LINES).take_while(continues);
        let lines = std::iter::once(&self.lines[index]).chain(rest);
        lines.flat_map(|line| without_prefix(&line.text).split_whitespace()).join(" ")
    }
}

/// CMake wraps each paragraph of a message, and indents it by two spaces. This joins each paragraph into one line.
fn without_cmake_wrapping<'a>(lines: impl Iterator<Item = Cow<'a, str>>) -> Vec<Cow<'a, str>> {
    let mut joined: Vec<Cow<str>> = Vec::new();
    // Inside a CMake message, `margin` is the width of the prefix that a CI service puts before each line.
    let (mut margin, mut is_in_paragraph) = (None, false);
    for line in lines {
        let body = margin.map(|margin| line.get(margin..).unwrap_or_default());
        let wrapped = body.and_then(|body| body.strip_prefix("  ")).filter(|text| text.starts_with(|c: char| c != ' '));
        if is_in_paragraph && let (Some(paragraph), Some(text)) = (joined.last_mut(), wrapped) {
            *paragraph = format!("{paragraph} {text}").into();
            continue;
        }
        is_in_paragraph = wrapped.is_some();
        if body.is_none_or(|body| !body.is_empty() && !body.starts_with(' ')) {
            margin = line.find("CMake Error");
        }
        joined.push(line);
    }
    joined
}

/// The line without colours, and with the ASCII quotes that GCC uses in the C locale.
fn plain(line: &str) -> Cow<'_, str> {
    let line = if line.contains('\x1b') { crate::text::plain(line) } else { Cow::from(line) };
    if line.is_ascii() { line } else { line.replace(['‘', '’'], "'").into() }
}

/// The line without the prefix that a CI service, Docker, MSBuild or an editor put before it.
fn without_prefix(line: &str) -> &str {
    let prefix = pattern!(
        r"^(?:\s*(?:(?:[^\t]*\t){0,2}\d{4}-\d\d-\d\d[T ][\d:.,]+Z?|\d\d:\d\d:\d\d\S*|#\d+ \d+\.\d+|\d+(?::\d+)?>",
        r"|##\[\w+\]|\[[^\]]*\]|[A-Za-z][\w.-]* +\| |> ))*",
    );
    prefix.after(line).unwrap_or(line).trim()
}

fn is_caret(line: &str) -> bool {
    let line = line.trim_end();
    line.ends_with(['^', '~']) && line.rsplit(' ').next().is_some_and(|marks| marks.chars().all(|c| "^~".contains(c)))
}

fn has_location(line: &str) -> bool {
    pattern!(r"(?:\(\d+\)|:\d+): ").is_match(line)
}

pub fn is_warning(line: &str) -> bool {
    pattern!(r"(?:^|[\s:])(?:[Ww]arning|WARNING|[Rr]emark|\w+Warning)(?: #?[\w-]+)? *:|ptxas info").is_match(line)
}

fn kind_of(line: &str) -> Kind {
    let error = pattern!(
        r"(?:\(\d+(?:,\d+)?\) ?|:\d+): (?:catastrophic |fatal |internal |internal compiler )?[Ee]rror(?: #?[\w-]+)? ?:",
        r"|\b(?:nvcc|ptxas|nvlink|fatbinary|nvrtc|cicc|cudafe\+\+)(?:\.exe)?(?: .*;|:)? +(?:fatal|error) *:",
        r"|(?:cc1\w*|gcc|[gc]\+\+|\bcc|clang|<command-line>|\bld|lld|mold)(?:[-.][\w.]+)?: (?:fatal error|error|fatal):",
        r"|undefined reference to |multiple definition of |\bld(?:\.\w+)?: cannot find |error LNK\d+",
        r"|relocation \w+ against .* can ?not be used|relocation truncated to fit|Command-line error",
        r"|^(?:[Ee]rror|[Cc]atastrophic error)(?: #[\w-]+)?: .*(?:NVVM|__global__|__device__|Formal parameter)",
    );
    if line.starts_with("$ ") {
        Kind::Command
    } else if is_caret(line) || (line.contains(" | ") && pattern!(r"(?:^|\s)\d+ \| ").is_match(without_prefix(line))) {
        Kind::Quote
    } else if error.is_match(line) && !line.contains("warning: undefined reference") {
        Kind::Error
    } else {
        Kind::Other
    }
}

/// The first real error line.
pub fn first_error(log: &str) -> Option<String> {
    let log = Log::new(log);
    let complaint = pattern!(
        r"(?i)\b(?:errors?|fatal|failed|failure|fault|abort(?:ed)?|assertion|exception|not found|no such file)\b",
        r"|cudaError|CUDA_ERROR_|\w+Error:|_STATUS_[^S]|No device code|illegal |invalid |no kernel image",
    );
    let harmless = pattern!(r"(?i)\b(?:0|no) (?:errors?|tests failed|fail\w*)|errors?[:=] *0\b|-W(?:no-)?error|^-- ");
    let complains =
        |(_, line): &(usize, &str)| complaint.is_match(line) && !is_warning(line) && !harmless.is_match(line);
    let index = log.build_errors().next().map(|error| error.line).or_else(|| Some(log.output().find(complains)?.0))?;
    Some(log.summary(index))
}

/// The source file and line that an error names.
pub fn source_location(error: &str) -> Option<(String, u32)> {
    let location = pattern!(
        r"^(?:CMake Error at )?(?<file>(?:[A-Za-z]:)?[^:]+?\.\w+)(?:\((?<line>\d+)(?:,\d+)?\) ?:|:(?<line__2>\d+)[: ])"
    );
    let [(_, file), (_, line)] = <[_; 2]>::try_from(location.groups(without_prefix(error))?).ok()?;
    (!file.contains("tmpxft_")).then_some((file, line.parse().ok()?))
}
