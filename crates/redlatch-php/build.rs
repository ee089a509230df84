fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let flag = match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        // PHP's symbols are found when it loads the extension.
        Ok("macos") => "-Wl,-undefined,dynamic_lookup",
        // PHP unloads its extensions as it ends, while the thread that renews leases may still run.
        _ => "-Wl,-z,nodelete",
    };
    println!("cargo::rustc-link-arg-cdylib={flag}");
}
