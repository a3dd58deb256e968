//! A parsed name. Its nodes share children, where the symbol refers back to an earlier part.

pub(super) type NodeId = u32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// An identifier or a keyword, in the node's text.
    Word,
    Builtin,
    Number(u32),
    /// A fixed wording around its children. The node's text is the pattern. `%0` stands for the first child, and `@0` for the same in brackets unless it is simple.
    Form,
    /// A form that needs no brackets as an operand.
    SimpleForm,
    /// Printed with commas.
    List,
    /// A list that is one template argument.
    Pack,
    /// A scope and a name in it.
    Nested,
    /// A function and a name in it.
    Local,
    /// A name and a list of arguments.
    Template,
    /// A name. The text is the tag.
    AbiTag,
    /// The name of a C++20 module. The text is a pattern, as for a form.
    Module,
    /// A module, and a name that is attached to it.
    Attached,
    /// `std::string` and the like. The child is the name of its constructors.
    Abbreviation,
    /// A constructor or a destructor of the child. The text comes before the class's name.
    Structor,
    /// An operator that converts to the child.
    Conversion,
    /// A list of parameters, and a number.
    Closure,
    /// The enclosing function's template argument with this index.
    Parameter(u32),
    /// A pattern that is repeated for each element of the pack in it.
    Expansion,
    /// `sizeof...` of the child.
    PackSize,
    Pointer,
    Reference,
    RvalueReference,
    /// The member's type, after its class.
    MemberPointer,
    /// The text has the qualifiers as they are mangled.
    Qualified,
    /// A dimension and an element type.
    Array,
    /// What follows the parameters, a result, a list of parameters, and any reference qualifier. The text has the other
    /// qualifiers.
    FunctionType,
    /// A name, any result, and a list of parameters. The text has a method's qualifiers.
    Function,
    /// A type and a value.
    Literal,
}

#[derive(Clone, Copy)]
pub(super) struct NameNode<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// A range of [`NameTree::children`].
    children: (u32, u32),
}

/// A child is always older than its parent, so there are no circles.
pub(super) struct NameTree<'a> {
    nodes: Vec<NameNode<'a>>,
    children: Vec<NodeId>,
}

impl<'a> NameTree<'a> {
    pub fn with_capacity(nodes: usize) -> Self {
        Self { nodes: Vec::with_capacity(nodes), children: Vec::with_capacity(nodes) }
    }

    pub fn add(&mut self, kind: Kind, text: &'a str, children: &[NodeId]) -> NodeId {
        let start = self.children.len() as u32;
        self.children.extend_from_slice(children);
        self.nodes.push(NameNode { kind, text, children: (start, self.children.len() as u32) });
        self.nodes.len() as NodeId - 1
    }

    pub fn node(&self, id: NodeId) -> NameNode<'a> {
        self.nodes[id as usize]
    }

    pub fn children(&self, id: NodeId) -> &[NodeId] {
        let (start, end) = self.node(id).children;
        &self.children[start as usize..end as usize]
    }

    pub fn child(&self, id: NodeId, index: usize) -> Option<NodeId> {
        self.children(id).get(index).copied()
    }

    /// A name without the functions that it is local to.
    pub fn innermost(&self, mut name: NodeId) -> NodeId {
        while let (Kind::Local, &[_, inner]) = (self.node(name).kind, self.children(name)) {
            name = inner;
        }
        name
    }

    /// The last part of a name, without its arguments and tags.
    pub fn last_part(&self, mut name: NodeId) -> NodeId {
        loop {
            name = match (self.node(name).kind, self.children(name)) {
                (Kind::Template | Kind::AbiTag | Kind::Abbreviation, &[inner, ..]) => inner,
                (Kind::Nested | Kind::Local | Kind::Attached, &[_, inner]) => inner,
                _ => return name,
            };
        }
    }
}
