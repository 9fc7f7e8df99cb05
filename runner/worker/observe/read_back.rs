//! The library's control variables, through `MPI_T`, and the settings that a rank really has.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};

use mpi::ffi;

use crate::base::system;
use crate::model::{Choices, ReadBack, Seen};

/// The room for a name that MPI writes. It is more than `MPI_MAX_OBJECT_NAME`.
const NAME_BYTES: usize = 512;

/// One control variable.
pub struct Control {
    index: c_int,
    pub name: String,
    description: String,
    datatype: ffi::MPI_Datatype,
    enumeration: ffi::MPI_T_enum,
}

/// Starts the tool interface, which needs no `MPI_Init`, and lists the control variables.
pub fn controls() -> Vec<Control> {
    let mut provided = 0;
    let mut count = 0;
    // SAFETY: both are writable.
    unsafe {
        if ffi::MPI_T_init_thread(ffi::RSMPI_THREAD_SINGLE, &mut provided) == 0 {
            ffi::MPI_T_cvar_get_num(&mut count);
        }
    }
    (0..count).filter_map(Control::at).collect()
}

/// The choices of each control variable that selects an algorithm, by the variable's name.
pub fn algorithms(controls: &[Control]) -> BTreeMap<String, Choices> {
    controls
        .iter()
        .filter(|control| control.name.to_ascii_lowercase().ends_with("_algorithm"))
        .map(|control| (control.name.clone(), control.choices()))
        .collect()
}

/// What `read` finds for each of the names that were asked for.
fn answers(
    asked: &BTreeMap<String, Seen>,
    read: impl Fn(&str) -> Option<String>,
) -> BTreeMap<String, Seen> {
    asked
        .keys()
        .map(|name| (name.clone(), Seen::from([read(name)])))
        .collect()
}

fn variable_value(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().into())
}

/// The length in bytes of a regular file that this rank can open.
fn readable_length(path: &str) -> Option<String> {
    let file = std::fs::metadata(path).ok()?;
    if !file.is_file() || std::fs::File::open(path).is_err() {
        return None;
    }
    Some(file.len().to_string())
}

/// This rank's values of the settings that were asked for. MPI must be initialised.
pub fn read(asked: &ReadBack) -> ReadBack {
    // Open MPI loads all its components to list the control variables, which takes time.
    let controls = if asked.parameters.is_empty() {
        Vec::new()
    } else {
        controls()
    };
    let found = ReadBack {
        variables: answers(&asked.variables, variable_value),
        parameters: answers(&asked.parameters, |name| {
            controls.iter().find(|control| control.name == name)?.text()
        }),
        files: answers(&asked.files, readable_length),
    };
    if !controls.is_empty() {
        // SAFETY: `controls` started the tool interface, and no control is used again.
        unsafe { ffi::MPI_T_finalize() };
    }
    found
}

impl Control {
    /// The control variable with this index, if the library can describe it.
    fn at(index: c_int) -> Option<Control> {
        let mut name = [0 as c_char; NAME_BYTES];
        let mut text = [0 as c_char; 4096];
        let mut name_length = name.len() as c_int;
        let mut text_length = text.len() as c_int;
        let mut verbosity = 0;
        let mut binding = 0;
        let mut scope = 0;
        // SAFETY: each buffer's length is passed along. A null enumeration is all zeros in both families.
        unsafe {
            let mut datatype = ffi::RSMPI_DATATYPE_NULL;
            let mut enumeration = std::mem::zeroed();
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
            if error != 0 {
                return None;
            }
            Some(Control {
                index,
                name: system::text_of(&name),
                description: system::text_of(&text),
                datatype,
                enumeration,
            })
        }
    }

    /// The values of the variable's enumeration or, if it has none, its description.
    fn choices(&self) -> Choices {
        let items = self.items();
        if items.is_empty() {
            Choices::Described(self.description.clone())
        } else {
            Choices::Enumerated(items)
        }
    }

    /// Each value of the variable's enumeration, with its name.
    fn items(&self) -> Vec<(i32, String)> {
        if self.enumeration.is_null() {
            return Vec::new();
        }
        let mut name = [0 as c_char; NAME_BYTES];
        let mut name_length = NAME_BYTES as c_int;
        let mut count = 0;
        // SAFETY: the enumeration is the library's, and the name's length is passed along.
        unsafe {
            ffi::MPI_T_enum_get_info(
                self.enumeration,
                &mut count,
                name.as_mut_ptr(),
                &mut name_length,
            )
        };
        let mut items = Vec::new();
        for index in 0..count {
            let mut value = 0;
            let mut name_length = NAME_BYTES as c_int;
            // SAFETY: as above.
            let error = unsafe {
                ffi::MPI_T_enum_get_item(
                    self.enumeration,
                    index,
                    &mut value,
                    name.as_mut_ptr(),
                    &mut name_length,
                )
            };
            if error == 0 {
                items.push((value, system::text_of(&name)));
            }
        }
        items
    }

    /// Calls `access` with a handle of the variable and the number of its elements. Returns false if
    /// there is no handle, or if `access` returns an error code.
    fn access(&self, access: impl FnOnce(ffi::MPI_T_cvar_handle, usize) -> c_int) -> bool {
        // SAFETY: the handle is used only between its allocation and its release. One that wants to be
        // bound to an object is refused.
        unsafe {
            let mut handle = std::mem::zeroed();
            let mut count = 0;
            let error = ffi::MPI_T_cvar_handle_alloc(
                self.index,
                std::ptr::null_mut(),
                &mut handle,
                &mut count,
            );
            if error != 0 {
                return false;
            }
            let error = access(handle, count.max(1) as usize);
            ffi::MPI_T_cvar_handle_free(&mut handle);
            error == 0
        }
    }

    /// The bytes of the variable's value, followed by zeros.
    fn bytes(&self) -> Option<Vec<u8>> {
        let mut words = Vec::new();
        let is_read = self.access(|handle, count| {
            // Open MPI copies a string whole, whatever length it has stated.
            words.resize(count + (1 << 15), 0u64);
            // SAFETY: there is room for `count` of the widest type.
            unsafe { ffi::MPI_T_cvar_read(handle, words.as_mut_ptr().cast()) }
        });
        if !is_read {
            return None;
        }
        Some(words.iter().flat_map(|word| word.to_ne_bytes()).collect())
    }

    /// The value of a variable of type `int`.
    pub fn number(&self) -> Option<i32> {
        Some(i32::from_ne_bytes(*self.bytes()?.first_chunk()?))
    }

    /// Sets a variable of type `int`, and returns whether that worked.
    pub fn set(&self, value: i32) -> bool {
        // SAFETY: the library reads one `int`.
        self.access(|handle, _| unsafe { ffi::MPI_T_cvar_write(handle, (&raw const value).cast()) })
    }

    /// The value as text. A value of an enumeration is given with its name.
    fn text(&self) -> Option<String> {
        let bytes = self.bytes()?;
        let mut datatype = [0 as c_char; NAME_BYTES];
        // SAFETY: the buffer is longer than MPI_MAX_OBJECT_NAME.
        unsafe { ffi::MPI_Type_get_name(self.datatype, datatype.as_mut_ptr(), &mut 0) };
        let short: [u8; 4] = *bytes.first_chunk()?;
        let long: [u8; 8] = *bytes.first_chunk()?;
        let number: i128 = match system::text_of(&datatype).as_str() {
            "MPI_CHAR" => {
                let text = bytes.split(|&byte| byte == 0).next()?;
                return Some(String::from_utf8_lossy(text).into());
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
        let items = self.items();
        match items.iter().find(|(value, _)| i128::from(*value) == number) {
            Some((_, name)) => Some(format!("{name} ({number})")),
            None => Some(number.to_string()),
        }
    }
}
