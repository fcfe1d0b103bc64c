//! Lists the files of the bundled Skills for `include_bytes!`.
//!
//! A Skill has to stand alone, so each that has scripts gets its own copy of `bundled/common`.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=bundled");
    let bundled = Path::new("bundled").canonicalize()?;
    let mut code = String::from("&[");
    for skill in entries(&bundled)?.iter().filter(|folder| folder.join("SKILL.md").exists()) {
        let _ = write!(code, "&[(\"SKILL.md\", include_bytes!({:?})),", skill.join("SKILL.md"));
        let scripts = skill.join("scripts");
        let mut modules = Vec::new();
        if scripts.exists() {
            modules = [entries(&scripts)?, entries(&bundled.join("common"))?].concat();
        }
        for module in modules.iter().filter(|file| file.extension().is_some_and(|end| end == "py"))
        {
            let name = module.file_name().unwrap_or_default().display();
            let _ = write!(code, "(\"scripts/{name}\", include_bytes!({module:?})),");
        }
        code += "],";
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("bundled.rs"), code + "]")
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
