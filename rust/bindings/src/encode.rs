//! Tokenizers, and the encoding that a pack is given.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use tokbale_core::base::token::IdFormat;
use tokbale_core::chat::{ChatTemplates, TemplateVariables};
use tokbale_core::encode::{self, ScratchPool, Surfaces};
use tokbale_core::record;

use crate::errors::released;
use crate::host::PyTokenizer;
use crate::template::Template;
use crate::typed::typed;

#[pyclass(frozen)]
pub struct Vocabulary(pub encode::Vocabulary);

#[pymethods]
impl Vocabulary {
    #[new]
    fn new(py: Python, json: &[u8]) -> PyResult<Self> {
        released(py, || encode::Vocabulary::parse(json).map(Self))
    }

    fn describe<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize::pythonize(py, &self.0)?)
    }

    fn id_of(&self, token: &str) -> Option<u32> {
        self.0.id_of(token)
    }

    fn token_of(&self, id: u32) -> Option<&str> {
        self.0.token_of(id)
    }
}

#[pyclass(frozen)]
pub struct Tokenizer {
    inner: encode::Tokenizer,
    pool: ScratchPool,
}

type IdsAndOffsets<'py> = (Bound<'py, PyArray1<u8>>, Bound<'py, PyArray1<i64>>);

#[pymethods]
impl Tokenizer {
    #[new]
    fn new(py: Python, vocabulary: &Vocabulary, parse_special: bool) -> PyResult<Self> {
        let inner = released(py, || encode::Tokenizer::load(&vocabulary.0, parse_special))?;
        Ok(Self {
            inner,
            pool: ScratchPool::default(),
        })
    }

    fn encode<'py>(
        &self,
        py: Python<'py>,
        texts: Vec<PyBackedStr>,
    ) -> PyResult<IdsAndOffsets<'py>> {
        let encoded = released(py, || self.inner.encode_texts(&texts, &self.pool))?;
        Ok((
            encoded.tokens.into_pyarray(py),
            encoded.offsets.into_pyarray(py),
        ))
    }
}

#[derive(FromPyObject)]
enum AnyTokenizer {
    Native(Py<Tokenizer>),
    Foreign(PyTokenizer),
}

/// The default template, any for conversations with tools, and the JSON of their variables.
type PyTemplates = (Py<Template>, Option<Py<Template>>, String);

#[pyclass(frozen)]
pub struct Encoding {
    tokenizer: AnyTokenizer,
    ids: IdFormat,
    /// Only for examples with masks.
    surfaces: Option<Surfaces>,
    templates: Option<(Py<Template>, Option<Py<Template>>, TemplateVariables)>,
}

#[pymethods]
impl Encoding {
    #[new]
    fn new(tokenizer: AnyTokenizer, #[pyo3(from_py_with = typed)] ids: IdFormat) -> Self {
        Self {
            tokenizer,
            ids,
            surfaces: None,
            templates: None,
        }
    }

    #[staticmethod]
    fn masked(
        py: Python,
        tokenizer: AnyTokenizer,
        #[pyo3(from_py_with = typed)] ids: IdFormat,
        vocabulary: &Vocabulary,
        templates: Option<PyTemplates>,
    ) -> PyResult<Self> {
        released(py, || {
            let parsed = |(default, tool_use, json): PyTemplates| {
                TemplateVariables::parse(&json).map(|variables| (default, tool_use, variables))
            };
            Ok(Self {
                surfaces: Some(Surfaces::new(&vocabulary.0)?),
                templates: templates.map(parsed).transpose()?,
                ..Self::new(tokenizer, ids)
            })
        })
    }
}

impl Encoding {
    pub fn core(&self) -> record::Encoding<'_> {
        let tokenizer = match &self.tokenizer {
            AnyTokenizer::Native(native) => record::AnyTokenizer::Native(&native.get().inner),
            AnyTokenizer::Foreign(foreign) => record::AnyTokenizer::Foreign(foreign),
        };
        let Some(surfaces) = &self.surfaces else {
            return record::Encoding::Ids(tokenizer, self.ids);
        };
        let templates = self.templates.as_ref();
        let templates = templates.map(|(default, tool_use, variables)| ChatTemplates {
            default: &default.get().0,
            tool_use: tool_use.as_ref().map(|template| &template.get().0),
            variables,
        });
        record::Encoding::Masked(tokenizer, self.ids, surfaces, templates)
    }
}
