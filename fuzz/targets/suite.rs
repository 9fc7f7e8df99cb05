//! A suite is read, or refused with an error that can be shown. Nothing is planned or launched.
#![no_main]

use miette::GraphicalReportHandler;
use mpitrial::model::SuiteSource;
use mpitrial::suite::Suite;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let source = SuiteSource {
        name: "suite.toml".into(),
        text: text.into(),
        ..SuiteSource::default()
    };
    if let Err(error) = Suite::parse(&source) {
        GraphicalReportHandler::new()
            .render_report(&mut String::new(), error.as_ref())
            .unwrap();
    }
});
