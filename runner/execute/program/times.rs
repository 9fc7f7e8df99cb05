//! The times of one launch of a program, from the launcher's run and the records of the preloaded library.

use std::collections::BTreeMap;

use crate::execute::Transcript;
use crate::model::ProgramTime;
use crate::protocol::Record;

/// In seconds. There is only `wall` unless both the start and the end of MPI were observed.
pub fn of(transcript: &Transcript) -> BTreeMap<ProgramTime, f64> {
    let mut wall = transcript.seconds;
    let mut jobs = Vec::new();
    for record in &transcript.records {
        match *record {
            Record::Overhead { seconds } => wall -= seconds,
            Record::Elapsed { seconds, waited } => jobs.push((seconds, waited)),
            _ => {}
        }
    }
    let mut times = BTreeMap::from([(ProgramTime::Wall, wall)]);
    // A wrapper may run several MPI programs, of which none alone is the launch's work.
    let starts = transcript
        .records
        .iter()
        .filter(|record| matches!(record, Record::Started { .. }))
        .count();
    if let ([(elapsed, waited)], Some(started), 1) = (&jobs[..], transcript.started_after, starts) {
        let outside = (wall - elapsed).max(0.0);
        // A launcher that holds output back makes the start seem later than it was.
        let startup = (started + waited).min(outside);
        times.insert(ProgramTime::Elapsed, *elapsed);
        times.insert(ProgramTime::Startup, startup);
        times.insert(ProgramTime::Shutdown, outside - startup);
    }
    times
}
