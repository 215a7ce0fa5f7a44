//! `matrix manual`.

use std::io::Write;

/// One page, with each command's options under its own heading.
pub fn write(cli: &clap::Command, text: &mut Vec<u8>) -> std::io::Result<()> {
    let page = clap_mangen::Man::new(cli.clone());
    page.render_title(text)
        .and_then(|()| page.render_name_section(text))
        .and_then(|()| page.render_synopsis_section(text))?;
    for command in cli.get_subcommands() {
        writeln!(
            text,
            ".SH \"MATRIX {}\"\n{}",
            command.get_name().to_uppercase(),
            command.get_about().unwrap_or_default()
        )?;
        let mut options = Vec::new();
        clap_mangen::Man::new(command.clone()).render_options_section(&mut options)?;
        text.extend(String::from_utf8_lossy(&options).replace(".SH ", ".SS ").bytes());
    }
    page.render_extra_section(text)
}
