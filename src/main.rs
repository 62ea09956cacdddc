//! The `migtune` command. It knows nothing but the library's `main`.

fn main() -> std::process::ExitCode {
    migtune::main()
}
