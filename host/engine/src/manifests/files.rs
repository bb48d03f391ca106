//! Finds the files that `-f` names, and reads them as text.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use walkdir::{DirEntry, WalkDir};

pub const MOST_BYTES: u64 = 128 << 20;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

pub struct Text {
    pub name: String,
    pub text: String,
}

pub fn read_all(sources: &[PathBuf]) -> impl Iterator<Item = Result<Text>> {
    sources.iter().flat_map(|source| expand(source)).map(|path| read(&path?))
}

fn expand(source: &Path) -> Vec<Result<PathBuf>> {
    if !source.is_dir() {
        return vec![Ok(source.to_owned())];
    }
    let visible = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let is_manifest = |path: &PathBuf| {
        path.is_file()
            && path
                .extension()
                .is_some_and(|it| EXTENSIONS.iter().any(|known| it.eq_ignore_ascii_case(known)))
    };
    let entries = WalkDir::new(source)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(visible);
    let paths: Vec<Result<_>> = entries
        .map(|entry| Ok(entry?.into_path()))
        .filter(|path| path.as_ref().map_or(true, is_manifest))
        .collect();
    if paths.is_empty() {
        return vec![Err(anyhow!(
            "{}: the folder has no .yaml, .yml or .json file",
            source.display()
        ))];
    }
    paths
}

fn read(path: &Path) -> Result<Text> {
    let from_stdin = path == Path::new("-");
    let name = if from_stdin { "standard input".to_owned() } else { path.display().to_string() };
    let text = if from_stdin {
        decode(io::stdin())
    } else {
        File::open(path).map_err(Into::into).and_then(decode)
    };
    Ok(Text { text: text.context(name.clone())?, name })
}

fn decode(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MOST_BYTES,
        "it is larger than the limit of {} MiB",
        MOST_BYTES >> 20
    );
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let line =
            text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)).unwrap_or(0)
                + 1;
        bail!("line {line}: not valid text: save the file as UTF-8");
    }
    Ok(text.into_owned())
}
