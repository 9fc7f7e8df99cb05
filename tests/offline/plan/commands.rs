use super::planned;
use crate::support::{Outcome, Sandbox};

fn command(suite: &str, args: &str) -> String {
    planned(suite, args)[0]["command"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn each_mpi_gets_its_own_flags_for_one_portable_value() {
    let suite = "matrix = { kernel = 'pingpong', transport = 'tcp', affinity = 'none' }";
    assert!(
        command(suite, "--set mpi=openmpi").contains(
            "--bind-to none --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo"
        )
    );
    assert!(command(suite, "--set mpi=mpich").contains("UCX_TLS=tcp,self UCX_NET_DEVICES=lo"));
}

#[test]
fn a_99th_percentile_gets_enough_samples_unless_the_suite_says_otherwise() {
    let suite = "matrix.kernel = 'bcast'\nmeasure.statistic = 'p99'";
    assert!(command(suite, "").contains(r#""min_samples":200,"#));
    assert!(command(suite, "--set measure.max_samples=50").contains(r#""min_samples":50,"#));
    assert!(command(suite, "--set measure.min_samples=9").contains(r#""min_samples":9,"#));
}

#[test]
fn users_text_stays_one_word_in_a_command_line() {
    let text = "a b'; touch $HOME/x `id` \"";
    let suite = format!(
        "matrix = {{ kernel = 'barrier', axis.a = 'b' }}\n[axis.a.b]\nenv.TEXT = {text:?}\nlauncher_args = [{text:?}]"
    );
    let words = shlex::split(&command(&suite, "")).unwrap();
    assert!(
        words.contains(&format!("TEXT={text}")) && words.contains(&text.to_owned()),
        "{words:?}"
    );
}

#[test]
fn a_secret_is_left_out_of_the_command_line() {
    let sandbox = Sandbox::with_suite(
        "matrix.kernel = 'barrier'\nlaunch.env = { URL = 'x:${SOME_TOKEN}', PLAIN = '${SOME_WORD}' }",
    );
    let plan = Outcome::of(
        sandbox
            .command("plan suite.toml")
            .env("SOME_TOKEN", "hush")
            .env("SOME_WORD", "loud"),
    );
    assert!(
        !plan
            .exits(0)
            .says("URL=\"$URL\" PLAIN=loud")
            .stdout
            .contains("hush")
    );
}

#[test]
fn completions_the_manual_page_and_the_schema_know_every_command_and_key() {
    let sandbox = Sandbox::new();
    sandbox
        .mpitrial("generate completions bash")
        .exits(0)
        .says("--resume");
    sandbox
        .mpitrial("generate man")
        .exits(0)
        .says(".SS mpitrial compare")
        .says(".SS mpitrial new plugin")
        .says("EXIT STATUS");
    let schema: serde_json::Value =
        serde_json::from_str(&sandbox.mpitrial("generate schema").exits(0).stdout).unwrap();
    assert!(schema["definitions"]["matrix"]["properties"]["transport"].is_object());
}
