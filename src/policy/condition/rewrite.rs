//! One pass over a syntax tree that validates it, substitutes the strict operators and collects the
//! names that it references.

use std::collections::BTreeSet;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators};

use super::error::ParseError;
use super::{cents, strict};

/// Evaluation is recursive, and the parser does not limit the depth of a chain such as `1 + 1 + 1`.
pub(super) const MAX_DEPTH: usize = 100;
const TYPE_NAMES: [&str; 13] = [
    "bool",
    "bytes",
    "double",
    "dyn",
    "google",
    "int",
    "list",
    "map",
    "null_type",
    "optional",
    "string",
    "type",
    "uint",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Variable {
    /// The caller's currency, the implicit second argument of `cents`.
    Currency,
    /// `tool` as the operand of a member access.
    ToolFields,
    Arguments,
    Now,
    Principal,
    /// `tool` in any other position.
    ToolName,
}

/// The names that an expression uses. Only the referenced data is converted to CEL values.
#[derive(Debug, Default)]
pub(super) struct ExpressionReferences {
    pub(super) variables: BTreeSet<Variable>,
    /// Whether `args` is used other than to access a member with a literal name.
    pub(super) uses_all_arguments: bool,
    /// Every field name and string literal.
    pub(super) names: BTreeSet<String>,
    /// The subset of `names` that is used as a key.
    pub(super) fields: BTreeSet<String>,
    pub(super) has_loop: bool,
}

pub(super) fn rewrite_expression(root: &mut IdedExpr) -> Result<ExpressionReferences, ParseError> {
    let mut rewriter = Rewriter::default();
    rewriter.visit_node(root)?;
    Ok(rewriter.references)
}

impl Variable {
    /// The variables that source text can name.
    pub(super) const PUBLIC: [Self; 4] =
        [Self::Arguments, Self::Principal, Self::ToolName, Self::Now];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Currency => "@currency",
            Self::ToolFields => "@tool",
            Self::Arguments => "args",
            Self::Now => "now",
            Self::Principal => "principal",
            Self::ToolName => "tool",
        }
    }
}

#[derive(Default)]
struct Rewriter {
    references: ExpressionReferences,
    /// The variables of the enclosing comprehensions.
    local_variables: Vec<String>,
    depth: usize,
}

/// How an identifier is used.
#[derive(Clone, Copy)]
enum Usage {
    Value,
    MemberAccess,
}

impl Rewriter {
    fn visit_node(&mut self, node: &mut IdedExpr) -> Result<(), ParseError> {
        if self.depth == MAX_DEPTH {
            return Err(ParseError::TooDeep);
        }
        self.depth += 1;
        self.visit_expression(&mut node.expr)?;
        self.depth -= 1;
        Ok(())
    }

    fn visit_nodes<'a>(
        &mut self,
        nodes: impl IntoIterator<Item = &'a mut IdedExpr>,
    ) -> Result<(), ParseError> {
        nodes.into_iter().try_for_each(|node| self.visit_node(node))
    }

    fn visit_expression(&mut self, expression: &mut Expr) -> Result<(), ParseError> {
        match expression {
            Expr::Ident(name) => self.visit_identifier(name, Usage::Value),
            Expr::Select(select) => {
                self.references.names.insert(select.field.clone());
                self.references.fields.insert(select.field.clone());
                self.visit_member_operand(&mut select.operand)
            }
            Expr::Call(call) => self.visit_call(call),
            Expr::Literal(LiteralValue::String(text)) => {
                self.references.names.insert(text.inner().to_owned());
                Ok(())
            }
            Expr::List(list) => self.visit_nodes(&mut list.elements),
            Expr::Map(map) => map.entries.iter_mut().try_for_each(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => self.visit_nodes([&mut entry.key, &mut entry.value]),
                EntryExpr::StructField(field) => self.visit_node(&mut field.value),
            }),
            Expr::Comprehension(comprehension) => self.visit_comprehension(comprehension),
            Expr::Struct(_) => Err(ParseError::MessageLiteral),
            Expr::Literal(_) | Expr::Unspecified => Ok(()),
        }
    }

    fn visit_comprehension(&mut self, node: &mut ComprehensionExpr) -> Result<(), ParseError> {
        self.references.has_loop = true;
        self.visit_node(&mut node.iter_range)?;
        let outer_count = self.local_variables.len();
        self.local_variables.extend([node.iter_var.clone(), node.accu_var.clone()]);
        self.local_variables.extend(node.iter_var2.clone());
        self.visit_nodes([
            &mut node.accu_init,
            &mut node.loop_cond,
            &mut node.loop_step,
            &mut node.result,
        ])?;
        self.local_variables.truncate(outer_count);
        Ok(())
    }

    fn visit_call(&mut self, call: &mut CallExpr) -> Result<(), ParseError> {
        // A comparison with a type or `null` is how a rule handles several types, so it stays lenient.
        let is_type_test = call.args.iter().any(|argument| match &argument.expr {
            Expr::Call(inner) => inner.func_name == "type",
            other => matches!(other, Expr::Literal(LiteralValue::Null)),
        });
        if let (operators::INDEX, [_, key]) | (operators::IN, [key, _]) =
            (call.func_name.as_str(), &*call.args)
            && let Expr::Literal(LiteralValue::String(key)) = &key.expr
        {
            self.references.fields.insert(key.inner().to_owned());
        }
        match (call.func_name.as_str(), &mut *call.args) {
            (operators::INDEX, [operand, key @ IdedExpr { expr: Expr::Literal(_), .. }]) => {
                self.visit_member_operand(operand)?;
                return self.visit_node(key);
            }
            (cents::FUNCTION_NAME, [amount]) => {
                self.visit_node(amount)?;
                self.references.variables.insert(Variable::Currency);
                let currency = Expr::Ident(Variable::Currency.name().to_owned());
                call.args.push(IdedExpr { id: 0, expr: currency });
                return Ok(());
            }
            _ if is_type_test => {}
            (operators::EQUALS, _) => strict::EQUALS.clone_into(&mut call.func_name),
            (operators::NOT_EQUALS, _) => strict::NOT_EQUALS.clone_into(&mut call.func_name),
            (operators::IN, _) => strict::IN.clone_into(&mut call.func_name),
            _ => {}
        }
        self.visit_nodes(call.target.as_deref_mut())?;
        self.visit_nodes(&mut call.args)
    }

    /// Visits the `operand` of `operand.name` or `operand["name"]`.
    fn visit_member_operand(&mut self, operand: &mut IdedExpr) -> Result<(), ParseError> {
        match &mut operand.expr {
            Expr::Ident(name) => self.visit_identifier(name, Usage::MemberAccess),
            _ => self.visit_node(operand),
        }
    }

    fn visit_identifier(&mut self, name: &mut String, usage: Usage) -> Result<(), ParseError> {
        if self.local_variables.contains(name) || TYPE_NAMES.contains(&name.as_str()) {
            return Ok(());
        }
        let mut variable = Variable::PUBLIC
            .into_iter()
            .find(|variable| variable.name() == name)
            .ok_or_else(|| ParseError::UnknownVariable(name.clone()))?;
        match (variable, usage) {
            (Variable::ToolName, Usage::MemberAccess) => variable = Variable::ToolFields,
            (Variable::Arguments, Usage::Value) => self.references.uses_all_arguments = true,
            _ => {}
        }
        variable.name().clone_into(name);
        self.references.variables.insert(variable);
        Ok(())
    }
}
