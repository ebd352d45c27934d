//! The `since` and `until` of a route's query.

use serde::Deserialize;

use crate::base::error::Invalid;
use crate::measure::regression::since::Since;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SpanQuery {
    since: Option<String>,
    until: Option<String>,
}

impl SpanQuery {
    /// Its `since` and its `until`. One that is empty counts as not given.
    pub(super) fn parse(self) -> Result<(Option<Since>, Option<Since>), Invalid> {
        let parse = |text: Option<String>| text.filter(|it| !it.is_empty()).map(|it| it.parse()).transpose();
        Ok((parse(self.since).map_err(Invalid)?, parse(self.until).map_err(Invalid)?))
    }
}
