//! Reports the outcome of a command that was sent to many daemons.

use std::process::ExitCode;

use anyhow::bail;

use super::output::print;
use crate::base::text::plural;
use crate::tools::fleet::client::{Answer, excerpt};

/// The hosts that failed, one to a line, for the end of an error.
pub(super) fn failures<'a>(failed: impl IntoIterator<Item = (&'a str, &'a String)>) -> String {
    failed.into_iter().map(|(host, cause)| format!("\n  {host}: {cause}")).collect()
}

/// Prints what each host answered, and fails with a list of those that were unreachable or refused.
pub(super) fn report(answers: &[(&str, Answer<String>)]) -> anyhow::Result<ExitCode> {
    let done =
        answers.iter().filter_map(|(host, answer)| Some(format!("{host}: {}\n", excerpt(answer.as_ref().ok()?))));
    print(done.collect::<String>())?;
    let failed: Vec<_> = answers.iter().filter_map(|(host, answer)| Some((*host, answer.as_ref().err()?))).collect();
    if !failed.is_empty() {
        let asked = plural(answers.len() as u64, "host");
        bail!("{} of {asked} refused or did not answer:{}", failed.len(), failures(failed));
    }
    Ok(ExitCode::SUCCESS)
}
