//! `scaling` in `[compare]`.

use serde_json::json;

use super::scripted;
use crate::support::only;

#[test]
fn speedup_and_efficiency_follow_from_the_kind_of_scaling_and_of_metric() {
    let keys = r"command = ['./program', '{threads}']
        metrics.time = { pattern = 'time (\S+)', unit = 's' }
        metrics.speed = { pattern = 'speed (\S+)', unit = 'GFLOP/s' }
        [[compare]]
        metric = ['time', 'speed']
        scaling = 'strong'
        [[compare]]
        scaling = 'weak'";
    let script = "case $1 in 2) echo time 12 speed 1;; 8) echo time 4 speed 3;; esac";
    let sandbox = scripted(script, "threads = [2, 8]", keys);
    sandbox.run("--rounds 6").exits(0).says("3.00 (3.00-3.00)");
    let rows = sandbox
        .mpitrial("compare out --format json")
        .exits(0)
        .rows();
    for (title, speedup, efficiency) in [
        (", metric=time", 3.0, 0.75),
        (", metric=speed", 3.0, 0.75),
        ("", 12.0, 3.0),
    ] {
        let row = only(
            &rows,
            json!({ "comparison": format!("threads against 2{title}") }),
        );
        for (column, value) in [
            ("speedup", speedup),
            ("speedup_low", speedup),
            ("efficiency", efficiency),
        ] {
            assert!(
                (row[column].as_f64().unwrap() - value).abs() < 1e-9,
                "{column} in {row}"
            );
        }
    }
    let page = sandbox.read("out/report.html");
    for title in ["speed-up", "efficiency"] {
        let plot = page
            .split(&format!(r#"aria-label="{title}""#))
            .nth(1)
            .unwrap()
            .split("</svg>")
            .next()
            .unwrap();
        assert!(
            plot.contains(r#"class="model""#) && plot.contains(r#"class="bar""#),
            "{plot}"
        );
    }
}
