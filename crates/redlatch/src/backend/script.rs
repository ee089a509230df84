//! A Lua script as a backend runs it.

use std::borrow::Cow;

pub(crate) struct Lua {
    pub name: Cow<'static, str>,
    pub source: Cow<'static, [u8]>,
    /// The source's SHA-1 in hexadecimal, as EVALSHA wants it.
    pub sha: String,
}

impl Lua {
    pub fn new(name: impl Into<Cow<'static, str>>, source: impl Into<Cow<'static, [u8]>>) -> Self {
        let source = source.into();
        Self { name: name.into(), sha: sha1_smol::Sha1::from(&source).hexdigest(), source }
    }

    /// Every script that [`lua!`] makes anywhere in the library.
    #[cfg(feature = "internal")]
    pub fn all() -> impl Iterator<Item = &'static Self> {
        inventory::iter::<Listed>().map(|listed| &***listed.0)
    }
}

#[cfg(feature = "internal")]
pub(crate) struct Listed(pub &'static std::sync::LazyLock<std::sync::Arc<Lua>>);

#[cfg(feature = "internal")]
inventory::collect!(Listed);

/// The script in `lua/<name>.lua`, as an `Arc<Lua>`.
///
/// Redis has no `require`, so the files of `lua/include` that the script may need are listed after
/// it, and are joined to it at compile time. Each runs when it is first required, since a call pays
/// for every function that it defines.
macro_rules! lua {
    ($name:literal $(, $include:literal)* $(,)?) => {{
        const SOURCE: &str = concat!(
            "-- redlatch ", $name, "\n",
            "local loaded, loaders = {", $("['", $include, "'] = false,",)* "}\n",
            "local function require(name) ",
            "loaded[name] = loaded[name] or loaders[name]() return loaded[name] end\n",
            "loaders = {\n",
            $(
                "['", $include, "'] = function()\n",
                include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/lua/include/", $include, ".lua")),
                "end,\n",
            )*
            "}\n",
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/lua/", $name, ".lua")),
        );
        static SCRIPT: std::sync::LazyLock<std::sync::Arc<$crate::backend::Lua>> =
            std::sync::LazyLock::new(|| $crate::backend::Lua::new($name, SOURCE.as_bytes()).into());
        #[cfg(feature = "internal")]
        inventory::submit!($crate::backend::Listed(&SCRIPT));
        std::sync::Arc::clone(&SCRIPT)
    }};
}
pub(crate) use lua;
