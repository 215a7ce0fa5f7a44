//! nvcc's flags, grouped into options.

/// An option that nvcc takes once: up to 10.2 it refuses a second, and later it takes the last.
/// These are its spellings before an attached value, and before a value in a word of its own.
pub struct Single {
    pub attached: &'static [&'static str],
    pub apart: &'static [&'static str],
}

const SINGLES: [Single; 2] = [
    Single { attached: &["-O0", "-O1", "-O2", "-O3", "-O4", "-O=", "--optimize="], apart: &["-O", "--optimize"] },
    Single { attached: &["-std=", "--std="], apart: &["-std", "--std"] },
];

/// The options whose next word is another tool's flag.
pub const PASSING_ON: [&str; 8] = [
    "-Xcompiler",
    "--compiler-options",
    "-Xptxas",
    "--ptxas-options",
    "-Xlinker",
    "--linker-options",
    "-Xcicc",
    "-Xnvlink",
];

/// Each option with the word that belongs to it, where that word could be taken for a flag or must go with it.
pub fn options(flags: &[String]) -> impl Iterator<Item = &[String]> {
    let takes_next = |flag: &str| {
        PASSING_ON.contains(&flag)
            || matches!(flag, "-x" | "--x")
            || SINGLES.iter().any(|single| single.apart.contains(&flag))
    };
    let mut rest = flags;
    std::iter::from_fn(move || {
        let length = 1 + usize::from(takes_next(rest.first()?));
        rest.split_off(..length.min(rest.len()))
    })
}

impl Single {
    fn is(&self, option: &[String]) -> bool {
        self.apart.contains(&option[0].as_str()) || self.attached.iter().any(|start| option[0].starts_with(start))
    }
}

pub fn set_by(flags: &[String]) -> impl Iterator<Item = &'static Single> {
    SINGLES.iter().filter(|single| options(flags).any(|option| single.is(option)))
}

/// So that a variant's `-O3` replaces the case's `-O1` on every toolkit.
pub fn last_wins(flags: &[String]) -> Vec<String> {
    let all: Vec<_> = options(flags).collect();
    let lasts = SINGLES.each_ref().map(|single| (single, all.iter().rposition(|option| single.is(option))));
    let is_replaced = |index: usize| lasts.iter().any(|(single, last)| single.is(all[index]) && *last != Some(index));
    (0..all.len()).filter(|index| !is_replaced(*index)).flat_map(|index| all[index]).cloned().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_last_level_and_standard_are_kept_and_other_tools_keep_theirs() {
        let flags = shlex::split("-O1 -std c++11 -Xptxas -O0 -Ofc max -O3 --std=c++14 -Xcompiler -O2").unwrap();
        assert_eq!(super::last_wins(&flags).join(" "), "-Xptxas -O0 -Ofc max -O3 --std=c++14 -Xcompiler -O2");
    }
}
