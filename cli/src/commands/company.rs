//! `paddock company`: creates and lists companies.

use anyhow::Result;
use paddock_api::{
    all,
    policy::{CreateCompanyRequest, ListCompaniesRequest},
};

use super::key::print_new_token;
use crate::session::Session;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List companies. Only the operator sees all of them
    List,
    /// Create a company and print the token of its first admin
    Create {
        /// The company's name
        name: String,
        /// A fixed id for the company, if existing policy documents already refer to one
        #[arg(long)]
        id: Option<String>,
    },
}

impl Command {
    pub async fn execute(self, Session { api, print, .. }: &Session) -> Result<()> {
        match self {
            Self::List => {
                let request = ListCompaniesRequest::default();
                let companies = all!(api.access(), list_companies, request, companies);
                print.table(&companies, &["name", "id"])
            }
            Self::Create { name, id } => {
                let request = CreateCompanyRequest {
                    name,
                    company_id: id.unwrap_or_default(),
                    ..Default::default()
                };
                let response = api.access().create_company(request).await?.into_inner();
                if print.json {
                    return print.details(Some(response));
                }
                let created = format!("company {}", response.company_id);
                print_new_token(&created, &response.admin_token)
            }
        }
    }
}
