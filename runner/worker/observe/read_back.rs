//! The library's control variables, through `MPI_T`, and the settings that a rank really has.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};

use mpi::ffi;

use crate::model::{Choices, ReadBack, Seen};
use crate::system;

/// One control variable.
pub struct Control {
    index: c_int,
    pub name: String,
    description: String,
    datatype: ffi::MPI_Datatype,
    enumeration: ffi::MPI_T_enum,
}

/// Starts the tool interface, which needs no `MPI_Init`.
pub fn controls() -> Vec<Control> {
    let (mut provided, mut count) = (0, 0);
    // SAFETY: both are writable.
    unsafe {
        if ffi::MPI_T_init_thread(ffi::RSMPI_THREAD_SINGLE, &mut provided) == 0 {
            ffi::MPI_T_cvar_get_num(&mut count);
        }
    }
    (0..count).filter_map(Control::at).collect()
}

/// Of those that choose an algorithm.
pub fn algorithms(controls: &[Control]) -> BTreeMap<String, Choices> {
    let choices = |control: &Control| match control.items() {
        items if items.is_empty() => Choices::Described(control.description.clone()),
        items => Choices::Enumerated(items),
    };
    let choosing = controls
        .iter()
        .filter(|control| control.name.to_ascii_lowercase().ends_with("_algorithm"));
    choosing
        .map(|control| (control.name.clone(), choices(control)))
        .collect()
}

/// This rank's answers. MPI is initialised.
pub fn read(asked: &ReadBack) -> ReadBack {
    let answer = |names: &BTreeMap<String, Seen>, read: &dyn Fn(&str) -> Option<String>| {
        names
            .keys()
            .map(|name| (name.clone(), Seen::from([read(name)])))
            .collect()
    };
    // Open MPI loads all its components for this, which takes time.
    let controls = if asked.parameters.is_empty() {
        Vec::new()
    } else {
        controls()
    };
    let found = ReadBack {
        variables: answer(&asked.variables, &|name| {
            Some(std::env::var_os(name)?.to_string_lossy().into())
        }),
        parameters: answer(&asked.parameters, &|name| {
            controls.iter().find(|control| control.name == name)?.text()
        }),
        files: answer(&asked.files, &|path| {
            let file = std::fs::metadata(path).ok().filter(|file| file.is_file())?;
            std::fs::File::open(path)
                .ok()
                .map(|_| file.len().to_string())
        }),
    };
    if !controls.is_empty() {
        // SAFETY: `controls` started it, and none of them is used again.
        unsafe { ffi::MPI_T_finalize() };
    }
    found
}

impl Control {
    fn at(index: c_int) -> Option<Control> {
        let (mut name, mut text) = ([0 as c_char; 512], [0 as c_char; 4096]);
        let (mut name_length, mut text_length) = (name.len() as c_int, text.len() as c_int);
        let (mut verbosity, mut binding, mut scope) = (0, 0, 0);
        // SAFETY: each buffer's length is passed along. A null enumeration is all zeros in both families.
        unsafe {
            let (mut datatype, mut enumeration) = (ffi::RSMPI_DATATYPE_NULL, std::mem::zeroed());
            let error = ffi::MPI_T_cvar_get_info(
                index,
                name.as_mut_ptr(),
                &mut name_length,
                &mut verbosity,
                &mut datatype,
                &mut enumeration,
                text.as_mut_ptr(),
                &mut text_length,
                &mut binding,
                &mut scope,
            );
            let (name, description) = (system::text_of(&name), system::text_of(&text));
            (error == 0).then_some(Control {
                index,
                name,
                description,
                datatype,
                enumeration,
            })
        }
    }

    fn items(&self) -> Vec<(i32, String)> {
        if self.enumeration.is_null() {
            return Vec::new();
        }
        let (mut name, mut count) = ([0 as c_char; 512], 0);
        // SAFETY: the enumeration is the library's, and the name's length is passed along.
        unsafe {
            ffi::MPI_T_enum_get_info(self.enumeration, &mut count, name.as_mut_ptr(), &mut 512)
        };
        let item = |index| {
            let mut value = 0;
            // SAFETY: as above.
            let error = unsafe {
                ffi::MPI_T_enum_get_item(
                    self.enumeration,
                    index,
                    &mut value,
                    name.as_mut_ptr(),
                    &mut 512,
                )
            };
            (error == 0).then(|| (value, system::text_of(&name)))
        };
        (0..count).filter_map(item).collect()
    }

    /// Lends a handle, and the number of its elements. False if that or the access fails.
    fn access(&self, access: impl FnOnce(ffi::MPI_T_cvar_handle, usize) -> c_int) -> bool {
        // SAFETY: the handle is used only between its allocation and its release. One that wants to be
        // bound to an object is refused.
        unsafe {
            let (mut handle, mut count) = (std::mem::zeroed(), 0);
            if ffi::MPI_T_cvar_handle_alloc(
                self.index,
                std::ptr::null_mut(),
                &mut handle,
                &mut count,
            ) != 0
            {
                return false;
            }
            let error = access(handle, count.max(1) as usize);
            ffi::MPI_T_cvar_handle_free(&mut handle);
            error == 0
        }
    }

    /// Its bytes, and zeros after them.
    fn bytes(&self) -> Option<Vec<u8>> {
        let mut words = Vec::new();
        let is_read = self.access(|handle, count| {
            // Open MPI copies a string whole, whatever length it has stated.
            words.resize(count + (1 << 15), 0u64);
            // SAFETY: there is room for `count` of the widest type.
            unsafe { ffi::MPI_T_cvar_read(handle, words.as_mut_ptr().cast()) }
        });
        is_read.then(|| words.iter().flat_map(|word| word.to_ne_bytes()).collect())
    }

    /// For one of type `int`.
    pub fn number(&self) -> Option<i32> {
        Some(i32::from_ne_bytes(*self.bytes()?.first_chunk()?))
    }

    /// For one of type `int`.
    pub fn set(&self, value: i32) -> bool {
        // SAFETY: the library reads one `int`.
        self.access(|handle, _| unsafe { ffi::MPI_T_cvar_write(handle, (&raw const value).cast()) })
    }

    fn text(&self) -> Option<String> {
        let (mut datatype, bytes) = ([0 as c_char; 512], self.bytes()?);
        // SAFETY: the buffer is longer than MPI_MAX_OBJECT_NAME.
        unsafe { ffi::MPI_Type_get_name(self.datatype, datatype.as_mut_ptr(), &mut 0) };
        let (short, long) = (*bytes.first_chunk()?, *bytes.first_chunk()?);
        let number: i128 = match system::text_of(&datatype).as_str() {
            "MPI_CHAR" => {
                return Some(String::from_utf8_lossy(bytes.split(|b| *b == 0).next()?).into());
            }
            "MPI_DOUBLE" => return Some(f64::from_ne_bytes(long).to_string()),
            "MPI_C_BOOL" => (short != [0; 4]).into(),
            "MPI_INT" | "MPI_INT32_T" => i32::from_ne_bytes(short).into(),
            "MPI_UNSIGNED" | "MPI_UINT32_T" => u32::from_ne_bytes(short).into(),
            "MPI_LONG" | "MPI_COUNT" | "MPI_INT64_T" => i64::from_ne_bytes(long).into(),
            "MPI_UNSIGNED_LONG" | "MPI_UNSIGNED_LONG_LONG" | "MPI_UINT64_T" => {
                u64::from_ne_bytes(long).into()
            }
            _ => return None,
        };
        Some(
            match self
                .items()
                .iter()
                .find(|(value, _)| i128::from(*value) == number)
            {
                Some((_, name)) => format!("{name} ({number})"),
                None => number.to_string(),
            },
        )
    }
}
