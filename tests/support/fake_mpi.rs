//! Fake installations of the MPIs that a test cannot count on having. They have enough for `plan` to
//! identify them, but they launch nothing.

use std::process::Command;

use super::{Outcome, Sandbox};

/// What identifies one release of an MPI.
pub struct FakeMpi {
    /// The lines of `mpi.h` that name the MPI and its version.
    macros: &'static str,
    soname: &'static str,
    /// The text that `MPI_Get_library_version` returns, with the escapes of a C string.
    version: &'static str,
}

pub const OPEN_MPI_4: FakeMpi = FakeMpi {
    macros: "#define OPEN_MPI 1\n#define OMPI_MAJOR_VERSION 4\n#define OMPI_MINOR_VERSION 1",
    soname: "libmpi.so.40",
    version: "Open MPI v4.1.6, package: Open MPI Distribution, ident: 4.1.6",
};

pub const OPEN_MPI_5: FakeMpi = FakeMpi {
    macros: "#define OPEN_MPI 1\n#define OMPI_MAJOR_VERSION 5\n#define OMPI_MINOR_VERSION 0",
    soname: "libmpi.so.40",
    version: "Open MPI v5.0.5, package: Open MPI Distribution, ident: 5.0.5",
};

pub const MPICH_4: FakeMpi = FakeMpi {
    macros: "#define MPICH 1\n#define MPICH_VERSION \"4.0.2\"",
    soname: "libmpi.so.12",
    version: r"MPICH Version:\t4.0.2\nMPICH Device:\tch4:ucx\n",
};

pub const MPICH_5: FakeMpi = FakeMpi {
    macros: "#define MPICH 1\n#define MPICH_VERSION \"5.0.0\"",
    soname: "libmpi.so.12",
    version: r"MPICH Version:\t5.0.0\nMPICH Device:\tch4:ofi\n",
};

pub const INTEL: FakeMpi = FakeMpi {
    macros: "#define MPICH_VERSION \"3.4a2\"\n#define I_MPI_VERSION \"2021.13.0\"",
    soname: "libmpi.so.12",
    version: r"Intel(R) MPI Library 2021.13 for Linux* OS\n",
};

pub const CRAY: FakeMpi = FakeMpi {
    macros: "#define MPICH 1",
    soname: "libmpi_gnu_123.so.12",
    version: r"MPI VERSION    : CRAY MPICH version 8.1.28.29 (ANL base 3.4a2)\n",
};

pub const MVAPICH_2: FakeMpi = FakeMpi {
    macros: "#define MPICH 1",
    soname: "libmpi.so.12",
    version: r"MVAPICH2 Version      :\t2.3.7\nMVAPICH2 configure    :\t--with-pm=slurm --with-pmi=pmi2\n",
};

impl FakeMpi {
    /// Writes `bin/mpicc`, `bin/mpiexec`, `include/mpi.h` and a shared library into a folder of the sandbox.
    pub fn install(&self, sandbox: &Sandbox, folder: &str) {
        sandbox.write(
            &format!("{folder}/include/mpi.h"),
            format!("{}\n", self.macros),
        );
        let root = sandbox.path(folder).display().to_string();
        let show_flags = format!("echo cc -I{root}/include -L{root}/lib -lmpi");
        sandbox.script(&format!("{folder}/bin/mpicc"), &show_flags);
        sandbox.script(&format!("{folder}/bin/mpiexec"), "exit 1");
        self.build_library(sandbox, folder);
    }

    /// Compiles a library that has only `MPI_Get_library_version`, and links `libmpi.so` to it.
    fn build_library(&self, sandbox: &Sandbox, folder: &str) {
        let FakeMpi {
            soname, version, ..
        } = self;
        let code = format!(
            "static const char version[] = \"{version}\";
                int MPI_Get_library_version(char *text, int *length) {{
                    for (*length = 0; (text[*length] = version[*length]); ++*length) {{}}
                    return 0;
                }}"
        );
        let source = sandbox.write(&format!("{folder}/lib/mpi.c"), code);
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-nostdlib"])
            .arg(format!("-Wl,-soname,{soname}"))
            .arg("-o")
            .arg(source.with_file_name(soname))
            .arg(&source);
        Outcome::of(&mut cc).exits(0);
        std::os::unix::fs::symlink(soname, source.with_file_name("libmpi.so")).unwrap();
    }
}
