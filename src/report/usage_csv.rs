//! Usage for a spreadsheet, and the remarks that go with its tables.

use std::io::{Result, Write};

use crate::{
    formats::spreadsheet_text,
    model::{display::show_count, prices::show_money},
    usage::Usage,
};

impl Usage {
    pub fn money(&self, amount: f64) -> String {
        show_money(amount, self.currency.as_deref())
    }

    pub fn uncounted(&self) -> Option<String> {
        let runs = show_count(self.runs_uncounted, "run");
        (self.runs_uncounted > 0)
            .then(|| format!("Not counted, for want of a length, a profile or a date: {runs}."))
    }

    pub fn write_csv(&self, out: &mut dyn Write) -> Result<()> {
        #[derive(serde::Serialize)]
        struct Named<'a> {
            name: &'a str,
            since: &'a Option<String>,
            until: &'a Option<String>,
        }
        let mut out = csv::Writer::from_writer(out);
        for group in &self.groups {
            let named = Named {
                name: &spreadsheet_text(&group.name),
                since: &self.period.since,
                until: &self.period.until,
            };
            out.serialize((named, group.figures))?;
        }
        out.flush()
    }
}
