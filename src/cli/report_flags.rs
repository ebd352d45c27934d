//! The flags with which every command chooses the format and the files of its report.

use std::fs::File;
use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::output::{NamedFile, Output, STDOUT, check_writable, print, refuse_to_overwrite, write};
use crate::base::error::Invalid;
use crate::export::report::Form;

/// Endings of a file's name that promise a format which no report has.
const FOREIGN_ENDINGS: [&str; 11] = ["pdf", "csv", "tsv", "xls", "xlsx", "doc", "docx", "xml", "yaml", "yml", "png"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
enum Format {
    /// For a terminal.
    #[default]
    #[value(aliases = ["table", "txt"])]
    Text,
    /// For a script.
    Json,
    /// For a ticket.
    #[value(alias = "md")]
    Markdown,
    /// One page that needs no other file.
    #[value(aliases = ["htm", "xhtml"])]
    Html,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Report")]
pub(super) struct ReportFlags {
    /// The format of the report. With --output, it is the format of that file. [default: by the file's ending]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Print the report as JSON.
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Also write the report to this file. Its name may end in .txt, .json, .md or .html.
    #[arg(short, long, value_name = "FILE")]
    pub(super) output: Option<PathBuf>,
    /// Also write the report to this file as a page.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// The format of a file for which neither a flag nor its ending gives one.
    #[arg(skip)]
    usual_file_format: Format,
}

impl ReportFlags {
    /// For a command whose file is a page, unless the user asks for another format.
    pub(super) fn with_page_as_usual_file(self) -> Self {
        Self { usual_file_format: Format::Html, ..self }
    }

    fn ending(&self) -> &str {
        self.output.as_ref().and_then(|path| path.extension()?.to_str()).unwrap_or_default()
    }

    fn file_format(&self) -> Format {
        let by_ending = Format::from_str(self.ending(), true).ok();
        self.format.or(by_ending).or(self.json.then_some(Format::Json)).unwrap_or(self.usual_file_format)
    }

    fn terminal_format(&self) -> Format {
        match self.format {
            _ if self.json => Format::Json,
            Some(format) if self.output.is_none() => format,
            _ => Format::Text,
        }
    }

    fn files(&self) -> [NamedFile<'_>; 2] {
        [("--output", self.output.as_deref()), ("--html", self.html.as_deref())]
    }

    /// Refuses a file that could not be written, or that is one of the command's `others`. A command calls this before
    /// it begins, so that a mistyped path wastes no run.
    pub(super) fn check(&self, others: &[NamedFile]) -> Result<(), Invalid> {
        let ending = self.ending();
        if self.format.is_none() && FOREIGN_ENDINGS.iter().any(|foreign| foreign.eq_ignore_ascii_case(ending)) {
            return Err(Invalid(format!(
                "there is no .{ending} report; end --output in .html, .md, .json or .txt. A browser prints the HTML one \
                 to PDF"
            )));
        }
        let [output, html] = self.files();
        refuse_to_overwrite(output, others)?;
        refuse_to_overwrite(html, &[others, &[output]].concat())?;
        for (flag, path) in [output, html] {
            path.map_or(Ok(()), |path| check_writable(flag, path))?;
        }
        Ok(())
    }

    /// Creates the file of `--csv`, unless the report would be written over it.
    pub(super) fn create_csv(&self, path: &Path) -> Result<File, Invalid> {
        let file =
            File::create(path).map_err(|error| Invalid(format!("cannot write --csv {}: {error}", path.display())))?;
        // Two names of a new file can be told apart only now.
        self.check(&[("--csv", Some(path))])?;
        Ok(file)
    }

    /// Writes a report to its files, and prints it. `draw` gives its formats other than JSON.
    pub(super) fn show(&self, json: impl Output, draw: impl Fn(Form) -> String) -> anyhow::Result<()> {
        let rendered = |format| match format {
            Format::Json => None,
            Format::Text => Some(draw(Form::Text)),
            Format::Markdown => Some(draw(Form::Markdown)),
            Format::Html => Some(draw(Form::Html)),
        };
        let write_file = |(flag, path): NamedFile, format| match path.map(|path| (path, rendered(format))) {
            Some((path, Some(text))) => write(flag, path, &text),
            Some((path, None)) => write(flag, path, &json),
            None => Ok(()),
        };
        let [output, html] = self.files();
        let write_files = || {
            write_file(output, self.file_format())?;
            // Two names of a new file can be told apart only now.
            refuse_to_overwrite(html, &[output])?;
            write_file(html, Format::Html)
        };

        // The files come first, since the terminal may have gone.
        let written = write_files();
        if [output, html].iter().all(|(_, path)| *path != Some(Path::new(STDOUT))) {
            match rendered(self.terminal_format()) {
                Some(text) => print(text),
                None => print(json),
            }
            .map_err(|error| Invalid(format!("cannot print the report: {error}")))?;
        }
        // `Invalid` exits with status 2, which cannot be taken for a verdict.
        Ok(written.map_err(|error| Invalid(format!("{error:#}")))?)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        report: ReportFlags,
    }

    #[test]
    fn a_flag_goes_before_an_ending_and_only_json_is_printed_beside_a_file() {
        use Format::{Html, Json, Markdown, Text};
        for (flags, printed, written) in [
            ("--format md", Markdown, Markdown),
            ("-o a.MD", Text, Markdown),
            ("-o a", Text, Text),
            ("--format html -o a.txt", Text, Html),
            ("--json -o a.html", Json, Html),
            ("--json -o a", Json, Json),
        ] {
            let report = Flags::parse_from(["status"].into_iter().chain(flags.split(' '))).report;
            assert_eq!((report.terminal_format(), report.file_format()), (printed, written), "{flags}");
        }
    }
}
