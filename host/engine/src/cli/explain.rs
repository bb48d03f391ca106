//! `wasm-ccm explain`.

use std::fmt::Write;

use anyhow::Result;
use clap::Args;
use clap::builder::styling::Style;

use super::{TextOrJson, offline, print, print_json};
use crate::modules::BuiltIn;

const BOLD: Style = Style::new().bold();

#[derive(Args)]
pub struct Arguments {
    /// A built-in module's name, or a component's file
    #[arg(value_name = "NAME|FILE.wasm")]
    module: String,
    /// The output's format
    #[arg(short, long, value_enum, default_value = "text")]
    output: TextOrJson,
}

pub async fn run(arguments: Arguments, built_in: &[BuiltIn]) -> Result<u8> {
    let (_, compiled) = offline::load(&arguments.module, built_in).await?;
    let description = &compiled.description;
    if arguments.output == TextOrJson::Json {
        return print_json(description).map(|()| 0);
    }

    let mut text = format!(
        "{BOLD}{} {}{BOLD:#}: {}\n",
        description.name, description.version, description.about
    );
    for (heading, written) in [("Annotations", false), ("Annotations that the module writes", true)]
    {
        let mut annotations =
            description.annotations.iter().filter(|it| it.written == written).peekable();
        if annotations.peek().is_some() {
            writeln!(text, "\n{heading}:")?;
        }
        for annotation in annotations {
            writeln!(
                text,
                "\n  {BOLD}{}{BOLD:#}\n    {}.\n    Value:   {}",
                annotation.key, annotation.meaning, annotation.form
            )?;
            if let Some(default) = &annotation.default {
                writeln!(text, "    Default: {default}")?;
            }
        }
    }
    if !description.settings.is_empty() {
        writeln!(text, "\nSettings:")?;
    }
    for setting in &description.settings {
        let source = compiled.asks.settings.get(&setting.key);
        let required =
            if source.is_some_and(|source| source.required) { " (required)" } else { "" };
        writeln!(text, "\n  {BOLD}{}{BOLD:#}{required}\n    {}.", setting.key, setting.meaning)?;
        if let Some(source) = source {
            writeln!(text, "    From:    {source}")?;
        }
    }
    print(&text).map(|()| 0)
}
