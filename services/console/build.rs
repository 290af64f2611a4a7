//! Gathers the page and the two libraries that it uses, which npm fetches and checks.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const LIBRARIES: [&str; 4] = [
    "leaflet/dist/leaflet.js",
    "leaflet/dist/leaflet.css",
    "uplot/dist/uPlot.iife.min.js",
    "uplot/dist/uPlot.min.css",
];

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    for manifest in ["package.json", "package-lock.json"] {
        println!("cargo::rerun-if-changed={manifest}");
        fs::copy(manifest, out.join(manifest))?;
    }
    let mut npm = Command::new("npm");
    npm.args([
        "ci",
        "--omit=dev",
        "--ignore-scripts",
        "--prefer-offline",
        "--no-audit",
        "--no-fund",
    ]);
    if !npm.current_dir(&out).status().is_ok_and(|status| status.success()) {
        return Err(io::Error::other(
            "`npm ci` failed; the console needs npm for Leaflet and uPlot",
        ));
    }

    println!("cargo::rerun-if-changed=page");
    let site = out.join("site");
    _ = fs::remove_dir_all(&site);
    fs::create_dir(&site)?;
    let copy =
        |file: &Path| fs::copy(file, site.join(file.file_name().unwrap_or_default())).map(drop);
    LIBRARIES.iter().try_for_each(|file| copy(&out.join("node_modules").join(file)))?;
    fs::read_dir("page")?.try_for_each(|file| copy(&file?.path()))
}
