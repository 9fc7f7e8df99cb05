fn main() -> std::process::ExitCode {
    mpitrial::cli::main()
}
